package clients

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

// Description is the result of configs describe.
type Description struct {
	Entities []Entity `json:"entities"`

	all bool
	// absent is set if the one that was named does not exist.
	absent *Subject
}

// Entity is something with its configs. A default has the name "".
type Entity struct {
	view.Entity
	// Client narrows a user's quotas to one client id.
	Client  *string  `json:"client,omitempty"`
	Configs []Config `json:"configs"`

	subject Subject
}

// Config is a quota, a config, or a credential, of which only the iterations are shown.
type Config struct {
	Name   string        `json:"name"`
	Value  string        `json:"value"`
	Source config.Source `json:"source"`

	synonyms []config.Synonym
}

const sourceQuota, sourceCredential config.Source = "QUOTA", "SCRAM_CREDENTIAL"

func (d *Description) entity(s Subject) *Entity {
	if at := slices.IndexFunc(d.Entities, func(e Entity) bool { return slices.Equal(e.subject.Names, s.Names) }); at >= 0 {
		return &d.Entities[at]
	}
	e := Entity{Entity: view.Entity{Type: s.Types[0], Name: s.Names[0]}, subject: s}
	if len(s.Names) > 1 {
		e.Client = &s.Names[1]
	}
	d.Entities = append(d.Entities, e)
	return &d.Entities[len(d.Entities)-1]
}

// Describe returns what is set or, with all, what is in force. Along with an error it may return the quotas.
func Describe(ctx context.Context, v *view.View, s Subject, all bool) (*Description, error) {
	k, err := keeperOf(v)
	if err = cmp.Or(s.Check(), err); err != nil {
		return nil, err
	}
	d := &Description{all: all}
	var partial error // credentials take another right than quotas, and a newer broker
	switch {
	case s.hasQuotas():
		if err = d.addQuotas(ctx, k, s); err == nil {
			partial = d.addCredentials(ctx, k, s)
		}
	case all && !v.Live():
		err = fmt.Errorf("only a running broker tells the defaults of %s; drop --all, or pass --bootstrap-server", s.Types[0])
	default:
		err = d.addResources(ctx, v, k, s)
	}
	if err != nil || partial != nil && len(d.Entities) == 0 {
		return nil, cmp.Or(err, partial)
	}
	slices.SortFunc(d.Entities, func(a, b Entity) int { return slices.Compare(a.subject.Names, b.subject.Names) })
	return d, partial
}

func (d *Description) addQuotas(ctx context.Context, k keeper, s Subject) error {
	quotas, err := k.Quotas(ctx)
	for entity, values := range quotas {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if s.matches(entity) {
				e := d.entity(subjectOf(entity))
				e.Configs = append(e.Configs,
					Config{Name: key, Value: strconv.FormatFloat(values[key], 'f', -1, 64), Source: sourceQuota})
			}
		}
	}
	return err
}

func (d *Description) addCredentials(ctx context.Context, k keeper, s Subject) error {
	if !s.hasCredentials() {
		return nil
	}
	credentials, err := k.Credentials(ctx)
	for _, c := range slices.SortedFunc(maps.Keys(credentials), func(a, b kraft.Credential) int { return cmp.Compare(a.Mechanism, b.Mechanism) }) {
		if c.Mechanism >= 1 && int(c.Mechanism) <= len(mechanisms) && (len(s.Names) == 0 || s.Names[0] == c.User) {
			e := d.entity(Subject{s.Types, []string{c.User}})
			e.Configs = append(e.Configs,
				Config{Name: mechanisms[c.Mechanism-1], Value: iterationsText(credentials[c]), Source: sourceCredential})
		}
	}
	return err
}

func iterationsText(iterations int32) string { return "iterations=" + ui.Int(iterations) }

func (d *Description) addResources(ctx context.Context, v *view.View, k keeper, s Subject) error {
	kind := resourceTypes[s.Types[0]]
	names, err := existing(ctx, v, k, s)
	if err != nil {
		return err
	}
	if len(s.Names) > 0 && !d.all && !slices.Contains(names, s.Names[0]) {
		d.absent = &s
	}
	if len(s.Names) > 0 {
		names = s.Names
	}
	for _, name := range names {
		values, err := k.ResourceConfigs(ctx, kraft.Resource{Type: kind, Name: name})
		if err != nil {
			return err
		}
		e := d.entity(Subject{s.Types, []string{name}})
		for _, v := range values {
			if d.all || v.Source == ownSources[kind] {
				e.Configs, d.absent = append(e.Configs, Config{v.Name, v.Value, v.Source, v.Synonyms}), nil
			}
		}
	}
	return nil
}

func existing(ctx context.Context, v *view.View, k keeper, s Subject) ([]string, error) {
	if s.Types[0] == BrokerLoggers {
		return s.Names, nil
	}
	names, err := k.ResourceNames(ctx, resourceTypes[s.Types[0]])
	if s.Types[0] == Groups {
		groups, _ := v.Groups(ctx, s.Names) // a hidden group has its configs listed all the same
		for _, g := range groups {
			names = append(names, g.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}

// Print implements ui.Result.
func (d *Description) Print(page *ui.Page) {
	table, rows := ui.NewTable(ui.Left("ENTITY"), ui.Left("CONFIG"), ui.Left("VALUE"), ui.Left("SOURCE").Drop(1)), 0
	for _, e := range d.Entities {
		for _, c := range e.Configs {
			table.Row(e.subject.String(), c.Name, c.Value, string(c.Source))
			rows++
		}
	}
	if page.Table(table); rows == 0 {
		page.Line("Nothing is set.")
	}
}

// PrintKafka prints as kafka-configs --describe does.
func (d *Description) PrintKafka(w io.Writer) {
	line := func(format string, args ...any) { fmt.Fprintln(w, ui.Escape(fmt.Sprintf(format, args...))) }
	if d.absent != nil {
		line("The %s '%s' doesn't exist and doesn't have dynamic config.", singular(d.absent.Types[0]), d.absent.Names[0])
		return
	}
	for _, e := range d.Entities {
		if pairs := e.pairs(sourceQuota, javaDouble); pairs != "" {
			line("Quota configs for %s are %s", e.principal(), pairs)
		}
		if e.subject.hasQuotas() {
			continue
		}
		line("%s configs for %s are:", map[bool]string{false: "Dynamic", true: "All"}[d.all], e.subject)
		for _, c := range e.Configs {
			var synonyms []string
			for _, s := range c.synonyms {
				synonyms = append(synonyms, fmt.Sprintf("%s:%s=%s", s.Source, s.Key, s.Value))
			}
			line("  %s=%s sensitive=false synonyms={%s}", c.Name, c.Value, strings.Join(synonyms, ", "))
		}
	}
	for _, e := range d.Entities {
		if pairs := e.pairs(sourceCredential, strings.Clone); pairs != "" {
			line("SCRAM credential configs for %s are %s", e.principal(), pairs)
		}
	}
}

func (e Entity) pairs(source config.Source, format func(string) string) string {
	var pairs []string
	for _, c := range e.Configs {
		if c.Source == source {
			pairs = append(pairs, c.Name+"="+format(c.Value))
		}
	}
	return strings.Join(pairs, ", ")
}

func (e Entity) principal() string {
	var parts []string
	for kind, name := range e.subject.entity().All() {
		if kind == "user" {
			kind = "user-principal"
		}
		if name == nil {
			parts = append(parts, "the default "+kind)
		} else {
			parts = append(parts, fmt.Sprintf("%s '%s'", kind, *name))
		}
	}
	return strings.Join(parts, ", ")
}

// javaDouble writes a positive number as Double.toString does.
func javaDouble(text string) string {
	exponent := ""
	if value, _ := strconv.ParseFloat(text, 64); value >= 1e7 || value < 1e-3 {
		text, exponent, _ = strings.Cut(strconv.FormatFloat(value, 'e', -1, 64), "e")
		power, _ := strconv.Atoi(exponent)
		exponent = "E" + strconv.Itoa(power)
	}
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text + exponent
}
