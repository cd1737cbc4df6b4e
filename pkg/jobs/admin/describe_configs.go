package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store/secret"
)

const hidden = secret.Hidden

// visible returns a config's value unless it may be a secret.
func visible(name, value string) string {
	if config.IsSecret(name) {
		return hidden
	}
	return secret.HideInValue(value)
}

// readable adds to a plain number what it means, as in "604800000 (7d)".
func readable(name, value string) string {
	if meaning := config.Humanize(name, value); meaning != "" {
		return value + " (" + meaning + ")"
	}
	return value
}

// SelectEntities returns the entities of a type that the names select. With no
// names and no clusterDefault, that is all of them.
func SelectEntities(
	ctx context.Context,
	v *view.View,
	kind view.EntityType,
	names []string,
	clusterDefault bool,
) ([]view.Entity, error) {
	if kind == view.TopicEntity {
		topics, err := SelectTopics(ctx, v, filter.Filter{Topics: names}, false)
		return view.TopicEntities(topics), err
	}
	var entities []view.Entity
	info, err := v.Info(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		id, err := strconv.ParseInt(name, 10, 32)
		if err != nil || !slices.Contains(info.Brokers, int32(id)) {
			return nil, failure.Invalid("there is no broker %q: name one by its id (%s), or use --entity-default", name,
				joinIDs(info.Brokers))
		}
		if entity := view.OfBroker(int32(id)); !slices.Contains(entities, entity) {
			entities = append(entities, entity)
		}
	}
	if len(names) == 0 && !clusterDefault {
		for _, id := range info.Brokers {
			if !slices.Contains(info.Down, id) {
				entities = append(entities, view.OfBroker(id))
			}
		}
	}
	if len(names) == 0 || clusterDefault {
		entities = append(entities, view.ClusterDefault)
	}
	return entities, nil
}

// ConfigDescriptions is the result of `configs describe`.
type ConfigDescriptions struct {
	Entities []EntityDescription `json:"entities"`

	all bool
}

// EntityDescription is an entity's configs, without their secrets.
type EntityDescription struct {
	view.Entity
	Configs []ConfigDescription `json:"configs"`
}

// ConfigDescription is one config.
type ConfigDescription struct {
	Name      string               `json:"name"`
	Value     *string              `json:"value"` // null if unset or sensitive
	Source    config.Source        `json:"source"`
	Sensitive bool                 `json:"sensitive"`
	Synonyms  []SynonymDescription `json:"synonyms"` // every setting that bears on it, the winner first
}

// SynonymDescription is one setting of a key, or of a key that stands in for it.
type SynonymDescription struct {
	Name   string        `json:"name"`
	Value  *string       `json:"value"`
	Source config.Source `json:"source"`
	// Override tells a static setting of the command line from one of the file.
	Override bool `json:"override,omitempty"`
}

// DescribeConfigs returns the configs set on each entity or, with all, every
// one in force. Along with an error it returns what it could learn.
func DescribeConfigs(ctx context.Context, v *view.View, entities []view.Entity, all bool) (*ConfigDescriptions, error) {
	found, err := v.Configs(ctx, entities)
	result := &ConfigDescriptions{all: all}
	unseen := 0
	for _, entity := range found {
		// A broker's file is worth showing even without its dynamic configs.
		if entity.Reason != nil && (!all || len(entity.Values) == 0) {
			unseen++
			continue
		}
		described := EntityDescription{Entity: entity.Entity}
		for _, v := range entity.Values {
			if all || v.Source == entity.OwnSource() {
				described.Configs = append(described.Configs, describeConfig(v))
			}
		}
		result.Entities = append(result.Entities, described)
	}
	if unseen > 0 && len(result.Entities) == 0 {
		err = errors.Join(
			err,
			fmt.Errorf("the dynamic configs of %s cannot be seen from here; ask the running cluster with --bootstrap-server",
				entities[0].Type),
		)
	}
	return result, err
}

func describeConfig(v config.Value) ConfigDescription {
	d := ConfigDescription{Name: v.Name, Source: v.Source, Sensitive: config.IsSecret(v.Name)}
	if !d.Sensitive && !v.Null {
		d.Value = new(secret.HideInValue(v.Value))
	}
	for _, s := range v.Synonyms {
		synonym := SynonymDescription{Name: s.Key, Source: s.Source, Override: s.Override}
		if !d.Sensitive {
			synonym.Value = new(secret.HideInValue(s.Value))
		}
		d.Synonyms = append(d.Synonyms, synonym)
	}
	return d
}

// Print implements ui.Result.
func (r *ConfigDescriptions) Print(page *ui.Page) {
	if len(r.Entities) == 0 {
		page.Line("No topics.")
	}
	for _, entity := range r.Entities {
		page.Heading("Configs of %s", entity.Entity)
		if len(entity.Configs) == 0 {
			page.Line("None of its own.")
		}
		table := ui.NewTable(ui.Left("NAME"), ui.Left("VALUE"))
		if r.all {
			table = ui.NewTable(ui.Left("NAME"), ui.Left("VALUE"), ui.Left("SOURCE").DropLast(), ui.Left("SET AS").Drop(1))
		}
		for _, c := range entity.Configs {
			cells, style := []string{c.Name, c.shown()}, ui.Plain
			if r.all {
				cells = append(cells, string(c.Source), c.setAs())
			}
			if c.Source == config.SourceDefault {
				style = ui.Faint
			}
			table.StyledRow(style, cells...)
		}
		page.Table(table)
	}
}

func (c ConfigDescription) shown() string {
	switch {
	case c.Value != nil:
		return readable(c.Name, *c.Value)
	case c.Sensitive && c.Source != config.SourceDefault:
		return hidden
	}
	return "-"
}

// setAs names the line to change, where that is under another key or on the command line.
func (c ConfigDescription) setAs() string {
	if c.Source == config.SourceDefault || len(c.Synonyms) == 0 {
		return ""
	}
	switch winner := c.Synonyms[0]; {
	case winner.Override:
		return "--override " + winner.Name + "=" + valueOr(winner.Value, hidden)
	case winner.Name != c.Name:
		return winner.Name + "=" + valueOr(winner.Value, hidden)
	}
	return ""
}
