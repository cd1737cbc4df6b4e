package dropin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/secret"
)

// Topics is the grammar of kafka-topics.
func Topics() Tool {
	describe := []string{"describe"}
	return Tool{
		Name: "kafka-topics",
		Actions: []Option{
			{Name: "list", Usage: "print the topics' names"},
			{Name: "describe", Usage: "print topics' configs and partitions"},
			{Name: "create", Usage: "create a topic"},
			{Name: "alter", Usage: "add partitions"},
			{Name: "delete", Usage: "delete topics, without asking"},
		},
		Options: []Option{
			{Name: "topic", Usage: "a regular `EXPRESSION` for whole names; with --create, the name"},
			{Name: "topic-id", Usage: "the topic with this `ID`", actions: describe},
			{Name: "partitions", Usage: "the total of `N` partitions", actions: []string{"create", "alter"}},
			{Name: "replication-factor", Usage: "`N` replicas", actions: []string{"create"}},
			{
				Name:    "replica-assignment",
				Usage:   "the `BROKERS` of each partition, as 1:2,2:3",
				actions: []string{"create", "alter"},
			},
			{Name: "config", Usage: "a topic config, as `KEY=VALUE`; repeatable", actions: []string{"create"}},
			{Name: "if-exists", Usage: "succeed if no topic matches", actions: []string{"alter", "delete", "describe"}},
			{Name: "if-not-exists", Usage: "succeed if the topic exists", actions: []string{"create"}},
			{Name: "exclude-internal", Usage: "leave out Kafka's own topics", actions: []string{"list", "describe"}},
			{Name: "topics-with-overrides", Usage: "only the heading of each topic that has configs set", actions: describe},
			{Name: underReplicated, Usage: "only partitions with a replica out of sync", actions: describe},
			{Name: underMinISR, Usage: "only partitions with fewer replicas in sync than min.insync.replicas", actions: describe},
			{Name: atMinISR, Usage: "only partitions with just min.insync.replicas in sync", actions: describe},
			{Name: unavailable, Usage: "only partitions without a leader", actions: describe},
			{Name: "partition-size-limit-per-response", Usage: "Kafka's page size `N`, which has no bearing on the output"},
			{Name: "delete-config", Usage: "has no effect on `KEY`, as in Kafka 4; use kafka-configs"},
			{Name: "zookeeper", Usage: "`HOSTS`", Refusal: noZooKeeper},
		},
	}
}

// The flags that make --describe print only some partitions.
const (
	underReplicated = "under-replicated-partitions"
	underMinISR     = "under-min-isr-partitions"
	atMinISR        = "at-min-isr-partitions"
	unavailable     = "unavailable-partitions"
)

// topicsLine is a command line of kafka-topics, and how far it has got.
type topicsLine struct {
	Line
	action string
	byID   bool

	plan    *admin.Plan
	refused error // for some topics of an --alter, whose others go ahead
}

// TopicsJob reads a command line of kafka-topics.
func TopicsJob(line Line, u *ui.UI) (Job, error) {
	action, err := Topics().action(line)
	if err != nil {
		return Job{}, err
	}
	if line.has("delete-config") {
		u.Note("delete-config option is no longer supported and deprecated since version 4.0. " +
			"The config will be fully removed in future releases.")
	}
	t := &topicsLine{Line: line, action: action}
	job := Job{Finish: t.finish, Creates: action == "create"}
	switch action {
	case "list":
		job.Look = t.list
	case "describe":
		job.Look = t.describe
	case "create":
		job.Plan = t.create
		if typed, err := splitTopicConfigs(line["config"]); err == nil &&
			refuseMonths(typed) == nil { // the plan refuses in Kafka's words
			job.Readings = readingsOf(typed)
		}
	case "alter":
		job.Plan = t.alter
	case "delete":
		job.Plan = t.delete
	}
	return job, t.checkUsage(job.Plan != nil)
}

func (t *topicsLine) checkUsage(writes bool) error {
	switch {
	case writes && !t.has("topic"), t.has("if-exists") && !t.has("topic") && !t.has("topic-id"):
		return failure.Invalid("no topic was named: pass --topic")
	case t.action == "alter" && !t.has("partitions"):
		return failure.Invalid("--alter needs --partitions; to change configs, use kafka-configs")
	case t.action == "create" && t.has("replica-assignment") && (t.has("partitions") || t.has("replication-factor")):
		return failure.Invalid(
			"--replica-assignment already gives the partitions and the replication factor; leave those flags out",
		)
	case t.has("topics-with-overrides") && t.reportsPartitions():
		return failure.Invalid("--topics-with-overrides prints no partitions, so it does not go with a flag that selects some")
	}
	return nil
}

func (t *topicsLine) trouble() admin.Trouble {
	return admin.Trouble{
		UnderReplicated: t.has(underReplicated),
		UnderMinISR:     t.has(underMinISR),
		AtMinISR:        t.has(atMinISR),
		Unavailable:     t.has(unavailable),
	}
}

func (t *topicsLine) reportsPartitions() bool { return t.trouble() != admin.Trouble{} }

// finish prints a failure on standard output too, where scripts look for "already exists".
func (t *topicsLine) finish(out io.Writer, err error) error {
	created := t.plan != nil &&
		slices.ContainsFunc(t.plan.Steps, func(s *admin.Step) bool { return s.Done && s.Action == admin.CreateTopic })
	if name, _ := t.one("topic"); t.action == "create" && !created {
		admin.PrintCollisionWarning(out, name)
	}
	err = cmp.Or(err, t.refused)
	if err == nil || ui.IsClosedPipe(err) {
		return err
	}
	words, _, _ := strings.Cut(failure.Text(err), "\n")
	if known, ok := errors.AsType[*wordedError](err); ok {
		words = known.kafka
	} else if refusal, ok := errors.AsType[*live.Refusal](err); ok {
		words = refusal.Message
	}
	fmt.Fprintln(out, "Error while executing topic command :", ui.Escape(secret.HideInMessage(words)))
	return err
}

// selected returns the topics that the line names. If it names some and finds none, that fails where required.
func (t *topicsLine) selected(ctx context.Context, v *view.View, required bool) ([]string, error) {
	names, err := t.candidates(ctx, v)
	if err != nil {
		return nil, err
	}
	return t.selectAmong(ctx, v, names, required)
}

func (t *topicsLine) selectAmong(ctx context.Context, v *view.View, names []string, required bool) ([]string, error) {
	pattern, err := t.one("topic")
	if err != nil || !t.has("topic") {
		return names, err
	}
	names, err = matchingTopics(names, pattern)
	if err == nil && len(names) == 0 && t.action != "list" && admin.CheckTopicName(pattern) == nil {
		err = v.CheckAbsent(ctx, filter.Filter{Topics: []string{pattern}})
	}
	if err == nil && len(names) == 0 && pattern != "" && required {
		err = worded(fmt.Errorf("no topic matches %q; --list shows them all, and --if-exists accepts none", pattern),
			"Topic '%s' does not exist as expected", pattern)
	}
	return names, err
}

// scope is the topics that the line is about. A regular expression may match any topic, and a plain name stands for itself.
func (t *topicsLine) scope(found []string) filter.Filter {
	if pattern, _ := t.one("topic"); t.byID || slices.Contains(found, pattern) {
		return filter.Filter{Topics: found}
	}
	return filter.Filter{}
}

func (t *topicsLine) candidates(ctx context.Context, v *view.View) ([]string, error) {
	names, err := v.TopicNames(ctx)
	if t.has("exclude-internal") {
		names = slices.DeleteFunc(slices.Clone(names), store.IsInternal)
	}
	return names, err
}

func (t *topicsLine) list(ctx context.Context, v *view.View) (ui.Result, error) {
	names, err := t.selected(ctx, v, false)
	if err != nil {
		return nil, err
	}
	list := &admin.TopicList{}
	for _, name := range names {
		list.Topics = append(list.Topics, admin.TopicSummary{TopicOutline: admin.TopicOutline{Name: name}})
	}
	return list, nil
}

func (t *topicsLine) describe(ctx context.Context, v *view.View) (ui.Result, error) {
	out := &text{}
	if t.has("if-exists") && t.has("topic") && t.has("topic-id") {
		fmt.Fprintln(out,
			"Only topic id will be used when both --topic and --topic-id are specified and topicId is not Uuid.ZERO_UUID")
	}
	names, err := t.toDescribe(ctx, v)
	var gap error
	if err == nil && t.reportsPartitions() { // printing none would look like good health
		gap = v.ReplicaGaps(ctx, t.scope(names)).Err()
	}
	if err != nil || len(names) == 0 {
		return out, cmp.Or(err, gap)
	}
	described, err := admin.DescribeTopics(ctx, v, names, view.Placement)
	err = errors.Join(err, gap)
	for _, topic := range described.Topics {
		if len(topic.Unknown) > 0 && (t.reportsPartitions() || t.has("topics-with-overrides")) {
			// Printing nothing would look like good health.
			return out, errors.Join(
				err,
				fmt.Errorf("the %s of %s cannot be seen from here; ask the running cluster with --bootstrap-server",
					topic.Unknown[0], topic.Name),
			)
		}
		t.print(out, topic)
	}
	return out, err
}

func (t *topicsLine) toDescribe(ctx context.Context, v *view.View) ([]string, error) {
	typed, err := t.one("topic-id")
	var id kraft.UUID
	if err == nil && t.has("topic-id") {
		id, err = kraft.ParseUUID(typed)
	}
	if err != nil {
		return nil, err
	} else if id.IsZero() {
		return t.selected(ctx, v, !t.has("if-exists"))
	}
	t.byID = true
	names, err := t.candidates(ctx, v)
	if err != nil {
		return nil, err
	}
	topics, err := v.Topics(ctx, names, view.Placement)
	if at := slices.IndexFunc(topics, func(topic view.Topic) bool { return topic.ID == view.Known(id) }); at >= 0 {
		return []string{topics[at].Name}, nil
	}
	if err == nil && !t.has("if-exists") {
		err = worded(fmt.Errorf("no topic has the id %s; --describe shows them all", id),
			"TopicId '%s' does not exist as expected", id)
	}
	return nil, err
}

func (t *topicsLine) print(out io.Writer, topic admin.TopicDescription) {
	if t.has("topics-with-overrides") {
		if len(topic.KafkaOverrides()) > 0 {
			topic.PrintKafkaHeader(out)
		}
		return
	}
	if !t.reportsPartitions() {
		topic.PrintKafkaHeader(out)
	}
	for _, p := range t.trouble().In(topic) {
		if t.byID { // Kafka's tool then uses an older request, which lacks them
			p.ELR, p.LastKnownELR = nil, nil
		}
		p.PrintKafka(out, topic.Name)
	}
}

func (t *topicsLine) delete(ctx context.Context, editor *admin.Editor) (*admin.Plan, error) {
	names, err := admin.DeletableTopics(ctx, editor)
	if err == nil {
		names, err = t.selectAmong(ctx, editor.View, names, !t.has("if-exists"))
	}
	if err != nil {
		return nil, err
	}
	return admin.PlanDelete(ctx, editor, names, t.has("if-exists"))
}
