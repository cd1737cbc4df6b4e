package assertion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/settings"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/capacity"
	"kdir/store"
	"kdir/store/kraft"
)

// Suite is rules, each with the topics that it is about. The zero value has none.
type Suite struct {
	groups []group
	acls   []kraft.ACL // sorted
}

type group struct {
	topics filter.Filter // empty for the node as a whole
	rules  []parsedRule
	// exempts, if set, takes topics out of the group.
	exempts func(topic string) bool
	// mayBeEmpty keeps the rules from failing if no topic matches.
	mayBeEmpty bool
}

// Add parses rules about the topics that match a pattern or, given none, about the node.
func (s *Suite) Add(patterns []string, texts []string) error {
	g := group{topics: filter.Filter{Topics: patterns}}
	for _, text := range texts {
		rule, err := parseRule(text)
		if err != nil {
			return err
		}
		g.rules = append(g.rules, rule)
	}
	if len(g.rules) > 0 {
		s.groups = append(s.groups, g)
	}
	return nil
}

// AddFile adds a file's rules. If only names topics, rules about other topics
// are left out, and the top-level ones are about each that it names.
func (s *Suite) AddFile(file *settings.File, only filter.Filter) error {
	err := s.Add(only.Topics, file.Assert)
	for _, topic := range file.Topics {
		if err == nil && (topic.IsPattern() || only.MatchTopic(topic.Name)) {
			err = s.Add([]string{topic.Name}, topic.Assert)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file.Path, err)
	}
	return nil
}

// AddSettings is AddDeclared and AddFile for kdir.toml, and reports whether it has left out configs.
// There they are policies, which fill in what kdir cannot see, and a topic may well set others.
func (s *Suite) AddSettings(file *settings.File, only filter.Filter) (hasPolicies bool, err error) {
	bare := &settings.File{Path: file.Path, Topics: slices.Clone(file.Topics), ACLs: file.ACLs}
	for i, topic := range bare.Topics {
		hasPolicies, bare.Topics[i].Configs = hasPolicies || len(topic.Configs) > 0, nil
	}
	return hasPolicies, cmp.Or(s.AddDeclared(bare, only), s.AddFile(file, only))
}

// IsEmpty reports whether there is nothing to check.
func (s *Suite) IsEmpty() bool { return len(s.groups)+len(s.acls) == 0 }

// Check takes a snapshot of what the rules need, and checks them. groups selects those that lag is about.
// The error is the report's verdict, or the reason why there is no report.
func (s *Suite) Check(ctx context.Context, v *view.View, groups view.Selection) (*Report, error) {
	r := view.Request{Topics: true, Groups: groups}
	for _, g := range s.groups {
		for _, rule := range g.rules {
			if rule.fact.ask != nil {
				rule.fact.ask(&r)
			}
		}
	}
	slices.Sort(r.TopicKeys)
	slices.Sort(r.BrokerKeys)
	r.TopicKeys, r.BrokerKeys = slices.Compact(r.TopicKeys), slices.Compact(r.BrokerKeys)
	snapshot, err := v.Snapshot(ctx, r)
	if err != nil {
		return nil, err
	}
	report := s.checkSnapshot(snapshot, v.Filter)
	if s.checkACLs(ctx, v, report); report.Unknown > 0 {
		return report, errors.Join(report.Verdict(), snapshot.Err())
	}
	return report, report.Verdict()
}

// Status is how a rule came out.
type Status string

// The statuses.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Unknown Status = "unknown" // the fact has no known value
)

// Outcome is one rule on one subject.
type Outcome struct {
	// Subject is a topic, a dir, a broker, "node", or "selection" for the part of it that a filter leaves.
	Subject  string `json:"subject"`
	Rule     string `json:"rule"`
	Fact     string `json:"fact"`
	Expected string `json:"expected"`
	Actual   string `json:"actual"`
	Status   Status `json:"status"`
}

// Report is the result of `assert`.
type Report struct {
	Passed   int       `json:"passed"`
	Failed   int       `json:"failed"`
	Unknown  int       `json:"unknown"`
	Outcomes []Outcome `json:"assertions"`

	why error // why the first unknown fact is unknown
}

// checkSnapshot tries every rule. A rule
// about topics that do not exist fails, unless the snapshot is of a selection.
func (s *Suite) checkSnapshot(snapshot *view.Snapshot, selection filter.Filter) *Report {
	node := subject{name: "node", snapshot: snapshot, replicas: snapshot.Partitions, survey: capacity.SurveyOnce(snapshot)}
	if len(selection.Topics)+len(selection.Partitions) > 0 {
		node.name = "selection"
	}
	report := &Report{}
	for _, g := range s.groups {
		for _, rule := range g.rules {
			subjects := g.subjects(rule.fact, node)
			for i := range subjects {
				if g.exempts == nil || !g.exempts(subjects[i].name) {
					report.add(rule, subjects[i].name, rule.fact.readOn(&subjects[i]), subjects[i].dir)
				}
			}
			if rule.fact.scope == ofDir {
				for _, gap := range snapshot.DirGaps {
					broker, _ := errors.AsType[view.BrokerError](gap)
					report.add(rule, "broker "+ui.Int(broker.ID), reading{why: gap}, nil)
				}
			} else if why := snapshot.TopicGaps.Err(); why != nil && g.mayCoverOthers(rule.fact.scope, snapshot) {
				report.add(rule, "other topics", reading{why: why}, nil)
			} else if len(subjects) == 0 && len(selection.Topics) == 0 && !g.mayBeEmpty {
				name := append(slices.Clone(g.topics.Topics), "*")[0]
				report.record(Outcome{name, rule.String(), rule.fact.name, rule.expected(), "no such topic", Failed})
			}
		}
	}
	return report
}

func (g group) subjects(f fact, node subject) []subject {
	of, named := f.scope, len(g.topics.Topics) > 0
	if of == ofNode && f.unit == configValue {
		return brokersWith(f.name, node)
	}
	if of == ofNode || of == ofEither && !named {
		return []subject{node}
	}
	var subjects []subject
	snapshot := node.snapshot
	if of == ofDir {
		for i := range snapshot.Dirs {
			node.dir, node.name = &snapshot.Dirs[i], snapshot.Dirs[i].Path
			subjects = append(subjects, node)
		}
		return subjects
	}
	add := func(topic *view.TopicFacts) {
		if topic != nil && g.topics.MatchTopic(topic.Name) && (!store.IsInternal(topic.Name) || g.asksForInternal()) {
			node.topic, node.name, node.replicas = topic, topic.Name, snapshot.Of(topic.Name)
			subjects = append(subjects, node)
		}
	}
	if len(g.topics.Topics) == 1 && g.topics.IsLiteral() { // a file may have such a group for every topic
		add(snapshot.Topic(g.topics.Topics[0]))
		return subjects
	}
	for i := range snapshot.Topics {
		add(&snapshot.Topics[i])
	}
	return subjects
}

// mayCoverOthers reports whether a rule on each topic may be about one that the snapshot lacks.
func (g group) mayCoverOthers(of scope, snapshot *view.Snapshot) bool {
	if len(g.topics.Topics) == 0 {
		return of == ofTopic
	}
	return of != ofNode &&
		slices.ContainsFunc(g.topics.Topics, func(pattern string) bool { return snapshot.Topic(pattern) == nil })
}

// brokersWith returns the node or the cluster as one subject, unless its brokers do not all show one value for a key.
func brokersWith(key string, node subject) (brokers []subject) {
	node.brokerConfigs = node.snapshot.BrokerConfigs
	each, alike := node.snapshot.ConfigsOfBrokers, true
	for _, id := range slices.Sorted(maps.Keys(each)) {
		broker := node
		broker.name, broker.brokerConfigs = "broker "+ui.Int(id), each[id]
		brokers, alike = append(brokers, broker), alike && each[id][key] == node.brokerConfigs[key]
	}
	if alike {
		return []subject{node}
	}
	return brokers
}

// asksForInternal keeps "*" to the topics that people make.
func (g group) asksForInternal() bool {
	return slices.ContainsFunc(g.topics.Topics, func(pattern string) bool { return pattern != "" && pattern[0] == '_' })
}

func (r *Report) add(rule parsedRule, subject string, got reading, dir *view.Dir) {
	outcome := Outcome{subject, rule.String(), rule.fact.name, rule.expected(), got.format(rule.fact.unit), Failed}
	if rule.share && got.known {
		got.number.Mul(got.number, big.NewRat(100, max(dir.TotalBytes.Value, 1)))
	}
	switch {
	case !got.known:
		outcome.Status, r.why = Unknown, cmp.Or(r.why, got.why)
	case rule.holds(got.value):
		outcome.Status = Passed
	}
	r.record(outcome)
}

func (r *Report) record(outcome Outcome) {
	r.Outcomes = append(r.Outcomes, outcome)
	switch outcome.Status {
	case Passed:
		r.Passed++
	case Failed:
		r.Failed++
	case Unknown:
		r.Unknown++
	}
}

// Verdict is a failure.Found if a rule is false, and an error if one could not be checked.
func (r *Report) Verdict() error {
	first := func(status Status) Outcome {
		return r.Outcomes[slices.IndexFunc(r.Outcomes, func(o Outcome) bool { return o.Status == status })]
	}
	switch {
	case r.Failed > 0:
		o := first(Failed)
		return failure.Found("%d of %s failed; for %s, expected %s, found %s", r.Failed,
			ui.Count(len(r.Outcomes), "assertion"), o.Subject, o.Rule, o.Actual)
	case r.Unknown > 0:
		o := first(Unknown)
		why := cmp.Or(r.why, errors.New("see `kdir help assert`"))
		return fmt.Errorf("%s could not be checked; for %s, %s is unknown here (%w)", ui.Count(r.Unknown, "assertion"),
			o.Subject, o.Fact, why)
	case r.Passed == 0:
		return failure.Invalid("no rule is about the selected topics, so nothing was checked")
	}
	return nil
}

// Print shows expected and actual for each rule.
func (r *Report) Print(page *ui.Page) {
	table := ui.NewTable(ui.Left("RESULT"), ui.Left("SUBJECT"), ui.Left("FACT"), ui.Left("EXPECTED"), ui.Left("ACTUAL"))
	for _, o := range r.Outcomes {
		style, word := ui.Plain, "ok"
		switch o.Status {
		case Failed:
			style, word = ui.Bad, "FAIL"
		case Unknown:
			style, word = ui.Caution, "?"
		case Passed:
		}
		table.StyledRow(style, word, o.Subject, o.Fact, o.Expected, o.Actual)
	}
	page.Table(table)
	if r.Unknown > 0 {
		page.Line("%d passed, %d failed, %d unknown.", r.Passed, r.Failed, r.Unknown)
	} else {
		page.Line("%d passed, %d failed.", r.Passed, r.Failed)
	}
}
