package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

// ControllerPlan changes one entity's configs through the active controller, which works while every
// broker is down. A controller knows neither the logs nor the groups, so the plan cannot name the records that would go.
type ControllerPlan struct {
	view     *view.View
	entity   view.Entity
	resource kraft.Resource
	configs  map[string]*string // nil deletes the key
}

// PlanOnController has the controller validate the change. It refuses one that a guard would have to examine.
func PlanOnController(
	ctx context.Context,
	v *view.View,
	guard *removal.Guard,
	kind kraft.ResourceType,
	entity view.Entity,
	set map[string]string,
	remove []string,
) (*ControllerPlan, error) {
	p := &ControllerPlan{v, entity, kraft.Resource{Type: kind, Name: entity.Name}, map[string]*string{}}
	for key, value := range set {
		p.configs[key] = &value
	}
	for _, key := range remove {
		if p.configs[key] != nil {
			return nil, failure.Invalid("%.80q is both added and deleted: choose one", key)
		}
		p.configs[key] = nil
	}
	if !p.Loss().IsZero() && (guard.KeepUnread || guard.BackupDir != "") {
		return nil, errors.New(
			"this change may remove records, and keep-unread and backup-dir cannot hold through a controller; pass --bootstrap-server",
		)
	}
	return p, v.Client.AlterResourceConfigs(ctx, p.resource, p.configs, true)
}

// Loss implements change.Plan.
func (p *ControllerPlan) Loss() change.Loss {
	for key := range p.configs {
		if changesPolicy(ConfigChange{Name: key}) {
			return change.Risky("The brokers may remove records under the new configs, and a controller cannot tell which.")
		}
	}
	return change.Loss{}
}

// Verdict implements change.Plan.
func (p *ControllerPlan) Verdict() error { return nil }

// Apply implements change.Plan.
func (p *ControllerPlan) Apply(ctx context.Context, _ change.Env) (change.Report, error) {
	if err := p.view.Client.AlterResourceConfigs(ctx, p.resource, p.configs, false); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *ControllerPlan) subject() string {
	if p.entity == view.ClusterDefault {
		return p.entity.String()
	}
	return strings.TrimSuffix(string(p.entity.Type), "s") + " " + p.entity.Name
}

func (p *ControllerPlan) lines() (lines []string) {
	for _, key := range slices.Sorted(maps.Keys(p.configs)) {
		if value := p.configs[key]; value != nil {
			lines = append(lines, "+ "+key+"="+visible(key, *value))
		} else {
			lines = append(lines, "- "+key)
		}
	}
	return lines
}

// Changes implements change.Report.
func (p *ControllerPlan) Changes() (changes []change.Change) {
	for _, line := range p.lines() {
		changes = append(changes, change.Change{Action: string(AlterConfigs), Detail: p.subject() + ": " + line})
	}
	return changes
}

// Print implements ui.Result.
func (p *ControllerPlan) Print(page *ui.Page) {
	page.Line("%s the configs of %s:", page.Tense("Changed", "Would change"), p.subject())
	for _, line := range p.lines() {
		page.Line("  %s", line)
	}
}

// PrintKafka prints what kafka-configs --alter does.
func (p *ControllerPlan) PrintKafka(w io.Writer) {
	if p.entity == view.ClusterDefault {
		fmt.Fprintln(w, "Completed updating default config for brokers in the cluster.")
	} else {
		fmt.Fprintf(w, "Completed updating config for %s.\n", ui.Escape(p.subject()))
	}
}
