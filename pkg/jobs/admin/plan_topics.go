package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

const (
	// MaxNameLength is the longest name of a topic.
	MaxNameLength = 249
	// MaxNewPartitions is the most that a controller creates for one request.
	MaxNewPartitions = 10_000
)

// CheckTopicName says why Kafka would refuse a name.
func CheckTopicName(name string) error {
	legal := func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("._-", r)
	}
	for _, r := range name {
		if !legal(r) {
			return failure.Invalid("the topic name %.80q holds %+q: use only a-z, A-Z, 0-9, '.', '_' and '-'", name, r)
		}
	}
	switch {
	case name == "" || name == "." || name == "..":
		return failure.Invalid("a topic cannot be named %q: choose another name", name)
	case len(name) > MaxNameLength:
		return failure.Invalid("the topic name %.40q... has %d characters: the limit is %d", name, len(name), MaxNameLength)
	case name == store.MetadataTopic:
		return failure.Invalid("%s is the name of Kafka's metadata log: choose another", name)
	}
	return nil
}

// NewTopic asks for a topic.
type NewTopic struct {
	Name                          string
	Partitions, ReplicationFactor int32             // 0 for the broker's default
	Assignment                    [][]int32         // the replicas of each partition, instead of those two
	Configs                       map[string]string // normalized
}

// planner builds a plan from what the cluster has.
type planner struct {
	Plan
	info  view.Info
	names []string
	// taken maps each name, with its dots as underscores, to the topic that has it.
	taken map[string]string
}

func newPlanner(ctx context.Context, e *Editor) (*planner, error) {
	info, err := e.View.Info(ctx)
	if err != nil {
		return nil, err
	}
	// With no steps, this asks whether the cluster takes changes at all.
	if err := e.Validate(ctx, nil); err != nil {
		return nil, err
	}
	names, err := e.View.TopicNames(ctx)
	p := &planner{Plan: Plan{editor: e}, info: info, names: names, taken: map[string]string{}}
	for _, name := range names {
		p.taken[kraft.MetricName(name)] = name
	}
	return p, err
}

func (p *planner) exists(topic string) bool {
	_, found := slices.BinarySearch(p.names, topic)
	return found
}

func (p *planner) done(ctx context.Context, errs []error) (*Plan, error) {
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return p.validated(ctx)
}

// PlanCreate plans new topics. If one is refused, so are all.
func PlanCreate(ctx context.Context, e *Editor, topics []NewTopic, ifNotExists bool) (*Plan, error) {
	p, err := newPlanner(ctx, e)
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, topic := range topics {
		switch {
		case !p.exists(topic.Name):
			errs = append(errs, p.create(topic))
		case p.finish(topic.Name):
		case ifNotExists:
			p.noteExisting(topic.Name)
		default:
			errs = append(
				errs,
				fmt.Errorf(
					"topic %s %w; pass --if-not-exists to accept that, or change it with kdir topics alter or kdir configs alter",
					topic.Name,
					ErrTopicExists,
				),
			)
		}
	}
	for _, step := range p.Steps {
		step.mayBeNeedless = ifNotExists
	}
	return p.done(ctx, errs)
}

func (p *planner) create(topic NewTopic) error {
	if err := CheckTopicName(topic.Name); err != nil {
		return err
	}
	switch other, taken := p.taken[kraft.MetricName(topic.Name)]; {
	case other == topic.Name:
		return failure.Invalid("topic %s is named twice", topic.Name)
	case taken:
		return failure.Invalid("%s %w %s, since Kafka's metrics read '.' as '_': choose another name", topic.Name,
			ErrCollision, other)
	}
	p.taken[kraft.MetricName(topic.Name)] = topic.Name
	step := &Step{
		Action:            CreateTopic,
		Entity:            view.OfTopic(topic.Name),
		Partitions:        topic.Partitions,
		ReplicationFactor: topic.ReplicationFactor,
		Assignment:        topic.Assignment,
	}
	if len(topic.Assignment) > 0 {
		step.Partitions, step.ReplicationFactor = int32(len(topic.Assignment)), int32(len(topic.Assignment[0]))
	}
	p.diffConfigs(step, nil, topic.Configs, nil)
	p.Steps = append(p.Steps, step)
	return step.checkPlacement(p.info.Brokers)
}

// finish adds a step if an interrupted run left the topic half made.
func (p *planner) finish(topic string) bool {
	disk, ok := p.editor.backEnd.(*diskBackEnd)
	ok = ok && disk.halfCreated(topic)
	if ok {
		p.Steps = append(p.Steps, &Step{Action: FinishTopic, Entity: view.OfTopic(topic)})
	}
	return ok
}

func (s *Step) checkPlacement(brokers []int32) error {
	switch added := s.Partitions - s.OldPartitions; {
	case s.Partitions < 0 || s.ReplicationFactor < 0:
		return failure.Invalid("%s: the partitions and the replication factor must be at least 1", s.Entity)
	case added > MaxNewPartitions:
		return failure.Invalid("%s: Kafka creates at most %d partitions at once, not %d; add the rest with kdir topics alter",
			s.Entity, MaxNewPartitions, added)
	case int(s.ReplicationFactor) > len(brokers):
		return failure.Invalid(
			"%s: a replication factor of %d needs as many brokers, and the cluster has %d; to size a larger one, use kdir capacity plan --replication-factor %[2]d",
			s.Entity,
			s.ReplicationFactor,
			len(brokers),
		)
	case len(s.Assignment) > 0 && len(s.Assignment) != int(added):
		return failure.Invalid("%s: the assignment is for %s, not %d", s.Entity, ui.Count(len(s.Assignment), "new partition"),
			added)
	}
	for _, replicas := range s.Assignment {
		known := slices.DeleteFunc(slices.Clone(brokers), func(id int32) bool { return !slices.Contains(replicas, id) })
		if len(known) != len(replicas) || len(replicas) != len(s.Assignment[0]) || len(replicas) == 0 {
			return failure.Invalid("%s: each partition needs the same number of distinct brokers out of %s, which %q is not",
				s.Entity, joinIDs(brokers), joinIDs(replicas))
		}
	}
	return nil
}

// PlanGrow plans raising topics to a count of partitions. An assignment, if
// given, lists the replicas of every partition, old and new.
func PlanGrow(ctx context.Context, e *Editor, names []string, count int32, assignment [][]int32) (*Plan, error) {
	p, err := newPlanner(ctx, e)
	if err != nil {
		return nil, err
	}
	topics, err := e.View.Topics(ctx, names, view.Placement)
	errs := []error{err}
	for _, topic := range topics {
		p.finish(topic.Name)
		switch have := len(topic.Partitions); {
		case int(count) < have:
			errs = append(
				errs,
				failure.Invalid("topic %s has %d partitions, and they can only grow; for fewer, make a new topic", topic.Name,
					have),
			)
		case int(count) == have:
			p.Notes = append(p.Notes, fmt.Sprintf("Topic %s already has %s.", topic.Name, ui.Count(have, "partition")))
		default:
			errs = append(errs, p.grow(topic, count, assignment[min(have, len(assignment)):]))
		}
	}
	return p.done(ctx, errs)
}

func (p *planner) grow(topic view.Topic, count int32, assignment [][]int32) error {
	step := &Step{
		Action:        AddPartitions,
		Entity:        view.OfTopic(topic.Name),
		Partitions:    count,
		OldPartitions: int32(len(topic.Partitions)),
		Assignment:    assignment,
	}
	step.note("Keys will map to different partitions: new records of a key may not follow its old ones.")
	if store.IsInternal(topic.Name) {
		step.warn(
			fmt.Sprintf("Kafka finds state in %s by the count of its partitions, so it will lose track of what is there.",
				topic.Name),
		)
	}
	p.Steps = append(p.Steps, step)
	return step.checkPlacement(p.info.Brokers)
}

// SelectForChange is SelectTopics for a command that writes: a wildcard never
// selects an internal topic, and with ifExists a name may match nothing.
func SelectForChange(ctx context.Context, v *view.View, f filter.Filter, ifExists bool) ([]string, error) {
	names, err := v.TopicNames(ctx)
	if err = cmp.Or(err, v.TopicGaps(ctx, f).Err()); err != nil {
		return nil, err
	}
	return selectForChange(names, f, ifExists)
}

// SelectForDeletion is SelectForChange, with the topics whose deletion was interrupted.
func SelectForDeletion(ctx context.Context, e *Editor, f filter.Filter, ifExists bool) ([]string, error) {
	names, err := DeletableTopics(ctx, e)
	if err = cmp.Or(err, e.View.TopicGaps(ctx, f).Err()); err != nil {
		return nil, err
	}
	return selectForChange(names, f, ifExists)
}

// DeletableTopics returns every topic, and those whose deletion was interrupted.
func DeletableTopics(ctx context.Context, e *Editor) ([]string, error) {
	names, err := e.View.TopicNames(ctx)
	if disk, ok := e.backEnd.(*diskBackEnd); ok {
		names = slices.Compact(slices.Sorted(slices.Values(slices.Concat(names, disk.halfDeleted(ctx)))))
	}
	return names, err
}

func selectForChange(names []string, f filter.Filter, ifExists bool) ([]string, error) {
	if len(f.Topics) == 0 {
		return nil, failure.Invalid("no topic was named: pass --topic NAME")
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return store.IsInternal(name) && !f.NamesLiterally(name) || ifExists && !f.MatchTopic(name)
	})
	if ifExists {
		return names, nil
	}
	return f.SelectTopics(names)
}

// PlanDelete plans deleting topics with all their records. With ifExists, another client may delete them first.
func PlanDelete(ctx context.Context, e *Editor, names []string, ifExists bool) (*Plan, error) {
	p, err := newPlanner(ctx, e)
	if err != nil {
		return nil, err
	}
	// Damage is no reason to keep a topic. A partition that cannot be measured counts as losing any record.
	topics, _ := e.View.Topics(ctx, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !p.exists(name) }),
		view.Offsets)
	for _, name := range names {
		step := &Step{Action: DeleteTopic, Entity: view.OfTopic(name), mayBeNeedless: ifExists}
		if len(topics) > 0 && topics[0].Name == name {
			topic := topics[0]
			step.Partitions = int32(len(topic.Partitions))
			step.SizeBytes = sizeBytes(topic)
			step.topicID = orNil(topic.ID.Value, topic.ID.Known)
			step.lost = lostWith(topic)
			topics = topics[1:]
		} else if ifExists && isGone(ctx, e.View, name) {
			p.noteGone(name)
			continue
		} else if p.exists(name) {
			return nil, fmt.Errorf("topic %s could not be examined, so nothing was deleted; try again", name)
		}
		if len(step.lost) == 0 {
			step.Risks = []string{fmt.Sprintf("Topic %s will be permanently gone.", name)}
		}
		if store.IsInternal(name) {
			step.warn(fmt.Sprintf("Kafka keeps the state of groups or transactions in %s.", name))
		}
		p.Steps = append(p.Steps, step)
	}
	return p.done(ctx, nil)
}

// isGone reports whether a running cluster says that it has no such topic.
func isGone(ctx context.Context, v *view.View, topic string) bool {
	if !v.Live() {
		return false
	}
	_, err := v.Client.Topics(ctx, []string{topic})
	return errors.Is(err, kerr.UnknownTopicOrPartition)
}

// lostWith returns the records that go with a topic.
func lostWith(topic view.Topic) (lost []change.Lost) {
	for _, p := range topic.Partitions {
		r := p.Replica
		one := change.Lost{TopicPartition: p.TopicPartition, Bytes: r.SizeBytes.Value, Cause: "the topic is deleted"}
		if r.StartOffset.Known && r.EndOffset.Known {
			if one.Offsets = change.Span(record.Offset(r.StartOffset.Value),
				record.Offset(r.EndOffset.Value)); one.Offsets == nil {
				continue
			}
		}
		lost = append(lost, one)
	}
	return lost
}

// Errors that callers tell apart, as Kafka's tools do.
var (
	ErrTopicExists = errors.New("already exists")
	ErrCollision   = errors.New("collides with the topic")
)

// replicationFactor does not count the replicas that a reassignment is adding. It is 0 if unknown.
func replicationFactor(t view.Topic) int32 {
	if len(t.Partitions) == 0 || !t.Partitions[0].State.Known {
		return 0
	}
	state := t.Partitions[0].State.Value
	return int32(len(state.Replicas) - len(state.Adding))
}
