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

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

// Plan is a change to one entity. Its JSON is that of a change to a topic's configs.
type Plan struct {
	Steps []Step `json:"changes"`

	view    *view.View
	keeper  keeper
	subject Subject
	keys    []string // those that are set or deleted

	quotas      []*kraft.QuotaRecord
	credentials []credential
	configs     map[string]*string
}

// Step is the entity with what changes.
type Step struct {
	Action string `json:"action"`
	view.Entity
	Client  *string  `json:"client,omitempty"`
	Configs []Change `json:"configs"`
	Done    bool     `json:"done"`
}

// Change sets or deletes one key. Of a credential it shows only the iterations.
type Change struct {
	Name string  `json:"name"`
	Old  *string `json:"old"`
	New  *string `json:"new"`
}

func (c Change) String() string {
	switch {
	case c.Old == nil:
		return fmt.Sprintf("+ %s=%s", c.Name, *c.New)
	case c.New == nil:
		return fmt.Sprintf("- %s=%s", c.Name, *c.Old)
	}
	return fmt.Sprintf("~ %s=%s, was %s", c.Name, *c.New, *c.Old)
}

// NewPlan plans setting and deleting keys. It writes nothing.
func NewPlan(ctx context.Context, v *view.View, s Subject, set map[string]string, remove []string) (*Plan, error) {
	k, err := keeperOf(v)
	if err = cmp.Or(s.Check(), err); err != nil {
		return nil, err
	}
	if len(s.Names) < len(s.Types) {
		return nil, failure.Invalid("name the %s to alter, or pass --entity-default", singular(s.Types[len(s.Names)]))
	}
	p := &Plan{view: v, keeper: k, subject: s, configs: map[string]*string{}}
	wanted := map[string]*string{}
	for key, value := range set {
		wanted[key] = &value
	}
	for _, key := range remove {
		if wanted[key] != nil {
			return nil, failure.Invalid("%.80q is both added and deleted: choose one", key)
		}
		wanted[key] = nil
	}
	p.keys = slices.Sorted(maps.Keys(wanted))
	own, err := p.own(ctx)
	if err != nil {
		return nil, err
	}
	entity := new(Description).entity(s)
	step := Step{Action: "alter_configs", Entity: entity.Entity, Client: entity.Client}
	for _, key := range p.keys {
		c := Change{Name: key, Old: own[key], New: wanted[key]}
		if changes, err := p.add(&c); err != nil {
			return nil, err
		} else if changes {
			step.Configs = append(step.Configs, c)
		}
	}
	if len(step.Configs) > 0 {
		p.Steps = []Step{step}
	}
	return p, k.validate(ctx, p)
}

// own asks only for the kinds of key that change: quotas and credentials each take their own right.
func (p *Plan) own(ctx context.Context) (map[string]*string, error) {
	own := map[string]*string{}
	d := &Description{}
	var err error
	isMechanism := func(key string) bool { return slices.Contains(mechanisms, key) }
	if !p.subject.hasQuotas() {
		err = d.addResources(ctx, p.view, p.keeper, p.subject)
	} else if slices.ContainsFunc(p.keys, func(key string) bool { return !isMechanism(key) }) {
		err = d.addQuotas(ctx, p.keeper, p.subject)
	}
	if err == nil && slices.ContainsFunc(p.keys, isMechanism) {
		err = d.addCredentials(ctx, p.keeper, p.subject)
	}
	for _, e := range d.Entities {
		for _, c := range e.Configs {
			own[c.Name] = &c.Value
		}
	}
	return own, err
}

// shown reports whether the keeper has the new values.
func (p *Plan) shown(ctx context.Context) bool {
	own, err := p.own(ctx)
	return err != nil || p.subject.Types[0] == BrokerLoggers ||
		!slices.ContainsFunc(p.Steps[0].Configs, func(c Change) bool { return !same(own[c.Name], c.New) })
}

func same(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }

func (p *Plan) resource() kraft.Resource {
	return kraft.Resource{Type: resourceTypes[p.subject.Types[0]], Name: p.subject.Names[0]}
}

// add leaves in c only what may be shown.
func (p *Plan) add(c *Change) (changes bool, err error) {
	s := p.subject
	mechanism := int8(slices.Index(mechanisms, c.Name) + 1)
	switch {
	case !s.hasQuotas():
		if !same(c.Old, c.New) {
			p.configs[c.Name] = c.New
		}
		return !same(c.Old, c.New), nil
	case mechanism > 0 && !s.hasCredentials():
		return false, failure.Invalid("only one named user has SCRAM credentials, and %s has only quotas", s)
	case mechanism == 0 && !slices.Contains(quotaKeys(s), c.Name):
		return false, p.noSuchKey(c.Name)
	case c.New == nil && c.Old == nil:
		return false, failure.Invalid("%s has no %s to delete", s, c.Name)
	case mechanism > 0:
		return true, p.addCredential(c, kraft.Credential{User: s.Names[0], Mechanism: mechanism})
	}
	q := &kraft.QuotaRecord{Entity: s.entity(), Key: c.Name, Remove: c.New == nil}
	if c.New != nil {
		q.Value, err = parseQuota(c.Name, *c.New)
		c.New = new(strconv.FormatFloat(q.Value, 'f', -1, 64))
	}
	if !same(c.Old, c.New) {
		p.quotas = append(p.quotas, q)
	}
	return !same(c.Old, c.New), err
}

func (p *Plan) addCredential(c *Change, name kraft.Credential) (err error) {
	made := credential{CredentialRecord: kraft.CredentialRecord{Credential: name}}
	if c.New != nil {
		made, err = newCredential(name, *c.New)
		c.New = new(iterationsText(made.Iterations))
	}
	p.credentials = append(p.credentials, made)
	return err
}

// noSuchKey does not quote a key that is near none, as that may be part of a password.
func (p *Plan) noSuchKey(key string) error {
	keys := quotaKeys(p.subject)
	if p.subject.hasCredentials() {
		keys = append(keys, mechanisms...)
	}
	if near := filter.Nearest(key, keys); near != "" {
		return failure.Invalid("there is no key %q; did you mean %s?", key, near)
	}
	return failure.Invalid("%s takes only the keys %s; put a value that holds commas in brackets", p.subject,
		strings.Join(keys, ", "))
}

// Loss implements change.Plan.
func (p *Plan) Loss() (loss change.Loss) {
	for _, c := range p.credentials {
		if c.Iterations == 0 {
			loss.Risks = append(loss.Risks,
				fmt.Sprintf("User %s can then no longer log in with %s.", c.User, mechanisms[c.Mechanism-1]))
		}
	}
	return loss
}

// Verdict implements change.Plan.
func (p *Plan) Verdict() error { return nil }

// Apply implements change.Plan.
func (p *Plan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	if len(p.Steps) == 0 {
		return p, nil
	}
	if err := p.keeper.apply(ctx, p, env.Writer, env.Now); err != nil {
		return nil, err
	}
	p.Steps[0].Done = true
	return p, nil
}

// Changes implements change.Report.
func (p *Plan) Changes() (changes []change.Change) {
	for _, step := range p.Steps {
		for _, c := range step.Configs {
			changes = append(changes, change.Change{Action: step.Action, Detail: fmt.Sprintf("%s: %s", p.subject, c)})
		}
	}
	return changes
}

// Print implements ui.Result.
func (p *Plan) Print(page *ui.Page) {
	for _, step := range p.Steps {
		page.Line("%s the configs of %s:", page.Tense("Changed", "Would change"), p.subject)
		for _, c := range step.Configs {
			page.Line("  %s", c)
		}
	}
	if len(p.Steps) == 0 {
		page.Line("The configs of %s are already so.", p.subject)
	}
}

// PrintKafka prints what kafka-configs --alter does.
func (p *Plan) PrintKafka(w io.Writer) {
	if kind, name := p.subject.Types[0], p.subject.Names[0]; name == "" {
		fmt.Fprintf(w, "Completed updating default config for %s in the cluster.\n", kind)
	} else {
		fmt.Fprintf(w, "Completed updating config for %s %s.\n", singular(kind), ui.Escape(name))
	}
}
