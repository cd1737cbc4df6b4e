package cleaner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

const (
	ratioKey  = "min.cleanable.dirty.ratio"
	maxLagKey = "max.compaction.lag.ms"
	minLagKey = "min.compaction.lag.ms"
	jitterKey = "segment.jitter.ms"
)

// Options adjust a run.
type Options struct {
	Roll   bool  // include the active segment
	Memory int64 // for the keys, in bytes
	// Wait is how long a cleaner may show no progress. At 0 it follows from the broker's settings and the logs' sizes.
	Wait  time.Duration
	Clock func() time.Time
}

// Plan says which replicas have something to clean. Apply adds the results.
type Plan struct {
	Partitions []*Partition `json:"partitions"`
	Skipped    change.Skips `json:"skipped"`
	// Settings are those that this run changes for a while, and Leftovers those of an earlier run that it puts back.
	Settings  []*Changed `json:"settings"`
	Leftovers []*Changed `json:"leftovers"`
	// Offline has the command for each broker whose cleaner does not do the work.
	Offline []Offline `json:"offline"`
	// FreedBytes is by how much the compacted replicas have shrunk. New records count against it.
	FreedBytes int64 `json:"freed_bytes"`

	view    *view.View
	guard   *removal.Guard
	options Options
	topics  []*topic
	brokers map[int32]*broker
	tidies  bool // the journal is not empty
	applied bool
	// notCompacted are the partitions that were named, and whose policy lacks compact.
	notCompacted change.Skips
}

// Partition is one partition's part of a Plan.
type Partition struct {
	store.TopicPartition
	Due   bool `json:"due"`
	Rolls bool `json:"rolls"`
	// Markers counts the offsets that rolling has taken.
	Markers  int        `json:"markers"`
	Replicas []*Replica `json:"replicas"`

	topic *topic
}

// State is how far a replica has come.
type State string

// The states.
const (
	Clean     State = "clean" // its cleaner has nothing to remove, or none that it may
	Due       State = "due"
	Compacted State = "compacted"
	Failed    State = "failed"
)

// Replica is one broker's copy of a Partition.
type Replica struct {
	Broker      int32            `json:"broker"`
	State       State            `json:"state"`
	BytesBefore view.Fact[int64] `json:"bytes_before"`
	BytesAfter  view.Fact[int64] `json:"bytes_after"`
	survey

	partition  *Partition
	problem    error // why it has Failed
	lastAnswer time.Time
}

func (r *Replica) fail(err error) { r.State, r.problem = Failed, err }

func (r *Replica) isDue() bool { return r.State == Due }

func (r *Replica) needsRoll() bool { return r.isDue() && r.rollsFrom != nil }

func (r *Replica) place() view.ReplicaOn {
	return view.ReplicaOn{TopicPartition: r.partition.TopicPartition, Broker: r.Broker}
}

// topic is a compacted topic with all of its partitions, since its configs hold for those that are not selected too.
type topic struct {
	live.Topic
	configs  config.Layers
	selected []*Partition
}

// value returns a config that Kafka has in every release.
func (t *topic) value(key string) config.Value {
	value, _ := t.configs.Get(key) // a broker has accepted it
	return value
}

func (t *topic) replicas(wanted func(*Replica) bool) (replicas []*Replica) {
	for _, part := range t.selected {
		for _, r := range part.Replicas {
			if wanted(r) {
				replicas = append(replicas, r)
			}
		}
	}
	return replicas
}

func (t *topic) isDue() bool { return len(t.replicas((*Replica).isDue)) > 0 }
func (t *topic) rolls() bool { return len(t.replicas((*Replica).needsRoll)) > 0 }

// fail gives up on the replicas that are due.
func (t *topic) fail(err error) {
	for _, r := range t.replicas((*Replica).isDue) {
		r.fail(err)
	}
}

func (p *Plan) replicas(wanted func(*Replica) bool) (replicas []*Replica) {
	for _, t := range p.topics {
		replicas = append(replicas, t.replicas(wanted)...)
	}
	return replicas
}

// byBroker visits each broker's replicas, the brokers at the same time.
func byBroker(replicas []*Replica, visit func(id int32, replicas []*Replica)) {
	on := map[int32][]*Replica{}
	for _, r := range replicas {
		on[r.Broker] = append(on[r.Broker], r)
	}
	store.Each(slices.Collect(maps.Keys(on)), func(id int32) error { visit(id, on[id]); return nil })
}

// Decide plans the selected partitions whose policy has compact. It changes nothing.
func Decide(ctx context.Context, v *view.View, guard *removal.Guard, options Options) (*Plan, error) {
	p := &Plan{view: v, guard: guard, options: options}
	if err := cmp.Or(guard.Check(), checkClusterRights(ctx, v.Client)); err != nil {
		return nil, err
	}
	notes, err := readNotes(ctx, v.Client, live.AnyBroker)
	if err != nil {
		return nil, err
	}
	p.tidies = len(notes) > 0
	if p.Leftovers, err = inForce(ctx, v.Client, notes); err != nil {
		return nil, err
	}
	if err := p.selectTopics(ctx); err != nil {
		return nil, err
	}
	if err := p.askBrokers(ctx); err != nil {
		return nil, err
	}
	p.surveyAll(ctx)
	for _, t := range p.topics {
		if err := p.checkTopic(ctx, t); err != nil {
			t.fail(err)
		}
		for _, part := range t.selected {
			part.Due = slices.ContainsFunc(part.Replicas, (*Replica).isDue)
			part.Rolls = slices.ContainsFunc(part.Replicas, (*Replica).needsRoll)
		}
		if t.rolls() {
			p.Settings = append(p.Settings, t.planned(t.rollSettings(t.rollLag(options.Clock())))...)
		}
		if t.isDue() {
			p.Settings = append(p.Settings, t.planned(forceSettings)...)
		}
	}
	p.sumUp()
	return p, ctx.Err()
}

var forceSettings = map[string]string{ratioKey: "0"}

func (t *topic) planned(values map[string]string) (planned []*Changed) {
	for _, s := range settingsFor(t.Topic, t.configs.Topic, values, nil) {
		planned = append(planned, &Changed{Setting: s})
	}
	return planned
}

func checkClusterRights(ctx context.Context, client *live.Client) error {
	for _, right := range []kmsg.ACLOperation{
		kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs,
	} {
		if err := client.CheckClusterRight(ctx, "kdir cannot compact through the cluster", right); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) selectTopics(ctx context.Context) error {
	v := p.view
	all, err := v.LiveTopics(ctx)
	if err != nil {
		return err
	}
	if err := v.TopicGaps(ctx, v.Filter).Err(); err != nil {
		return fmt.Errorf("there may be more topics than kdir can see, as %w; get that right, or name each topic", err)
	}
	selected, err := live.Selected(all, v.Filter)
	if err != nil {
		return err
	}
	policies, err := v.Client.TopicSettings(ctx, live.NamesOf(selected), []string{config.CleanupPolicy})
	if err != nil {
		return err
	}
	compacted := live.Keep(selected, func(tp store.TopicPartition) bool {
		cleanup, err := policies[tp.Topic].Get(config.CleanupPolicy)
		if !cleanup.Has("compact") && (err != nil || v.Filter.NamesLiterally(tp.Topic)) {
			p.notCompacted.Add(tp, cmp.Or(err, fmt.Errorf("its cleanup.policy lacks compact (it is %q)", cleanup.Value)))
		}
		return cleanup.Has("compact")
	})
	configs, err := v.TopicLayers(ctx, live.NamesOf(compacted)...)
	for _, chosen := range compacted {
		at, _ := slices.BinarySearchFunc(all, chosen.Name,
			func(t live.Topic, name string) int { return cmp.Compare(t.Name, name) })
		p.addTopic(&topic{Topic: all[at], configs: configs[chosen.Name]}, chosen)
	}
	return err
}

func (p *Plan) addTopic(t *topic, chosen live.Topic) {
	for _, left := range p.Leftovers { // they are put back before anything else
		if left.Topic == t.Name && left.Was != nil && t.configs.Topic != nil {
			t.configs.Topic[left.Key] = *left.Was
		} else if left.Topic == t.Name {
			delete(t.configs.Topic, left.Key)
		}
	}
	for tp, state := range live.EachPartition([]live.Topic{chosen}) {
		part := &Partition{TopicPartition: tp, topic: t}
		for _, id := range slices.Sorted(slices.Values(state.Replicas)) {
			r := &Replica{Broker: id, State: Due, partition: part}
			if !slices.Contains(state.ISR, id) {
				r.fail(fmt.Errorf("the replica on broker %d is down or not in sync; run the command again when it is back", id))
			}
			part.Replicas = append(part.Replicas, r)
		}
		t.selected = append(t.selected, part)
	}
	p.topics, p.Partitions = append(p.topics, t), append(p.Partitions, t.selected...)
}

func (p *Plan) surveyAll(ctx context.Context) {
	progress := p.view.Progress.Start("Reading", 0)
	defer progress.Done()
	sizes := p.sizesOf(ctx, p.replicas((*Replica).isDue))
	byBroker(p.replicas((*Replica).isDue), func(id int32, replicas []*Replica) {
		var unreachable error
		for _, r := range replicas {
			err := unreachable
			if r.BytesBefore = sizes[r.place()]; err == nil {
				r.survey, err = p.surveyWithRetries(ctx, r, p.options.Roll, progress)
			}
			switch {
			case err != nil:
				if r.fail(fmt.Errorf("broker %d: %w", id, err)); isSilence(err) {
					unreachable = err
				}
			case len(r.doomed) == 0:
				r.State = Clean
			case p.brokers[id].off != nil:
				r.fail(p.brokers[id].off)
			}
		}
	})
}

// checkTopic fails if this user, or a guard, does not allow the work that is due.
func (p *Plan) checkTopic(ctx context.Context, t *topic) error {
	if !t.isDue() {
		return nil
	}
	client := p.view.Client
	if err := client.CheckTopicRights(ctx, "kdir cannot change its configs", t.Name, kmsg.ACLOperationAlterConfigs); err != nil {
		return err
	}
	const effect = "kdir cannot write the marker that rolls a segment"
	if t.rolls() && client.CheckClusterRight(ctx, effect, kmsg.ACLOperationClusterAction) != nil {
		if err := client.CheckClusterRight(ctx, effect, kmsg.ACLOperationAlter); err != nil { // enough from Kafka 3.8 on
			return err
		}
	}
	return p.checkUnread(ctx, t)
}

// checkUnread holds keep-unread for a whole topic. A cleaner cannot be told to stop at an offset, or to spare a partition.
func (p *Plan) checkUnread(ctx context.Context, t *topic) error {
	if !p.guard.KeepUnread {
		return nil
	}
	starts, watermarks := p.view.Client.Range(ctx, []live.Topic{t.Topic})
	if err := watermarks.Err(); err != nil {
		return fmt.Errorf("--keep-unread needs %w", err)
	}
	reach := map[store.TopicPartition]record.Offset{}
	for _, part := range t.selected {
		for _, r := range part.Replicas {
			end := watermarks[part.TopicPartition].Offset
			if r.activeFrom != nil && !t.rolls() {
				end = *r.activeFrom
			}
			reach[part.TopicPartition] = max(reach[part.TopicPartition], end)
		}
	}
	for tp := range live.EachPartition([]live.Topic{t.Topic}) {
		end, selected := reach[tp]
		if !selected {
			end = watermarks[tp].Offset
		}
		if err := p.guard.CheckRange(tp, starts[tp].Offset, end); err != nil {
			return fmt.Errorf("a broker's cleaner cannot spare records, and in %s %w", tp, err)
		}
	}
	return nil
}

// Loss implements change.Plan. A cleaner goes by the stored policy, so the only risk is that of rolling.
func (p *Plan) Loss() (loss change.Loss) {
	for _, t := range p.topics {
		if limit := t.limitHeldOffByActiveSegment(p.options.Clock()); limit != "" {
			loss.Risks = append(loss.Risks, fmt.Sprintf(
				"Topic %s has records past its %s in an active segment. Once that rolls, retention deletes them sooner, "+
					"with the last values of their keys.", t.Name, limit))
		}
	}
	return loss
}

// limitHeldOffByActiveSegment names a limit of retention that a segment to be rolled is past, or returns "".
func (t *topic) limitHeldOffByActiveSegment(now time.Time) string {
	if !t.value(config.CleanupPolicy).Has("delete") {
		return ""
	}
	millis, bytes := t.value(config.RetentionMs).Int(), t.value(config.RetentionBytes).Int()
	for _, r := range t.replicas((*Replica).needsRoll) {
		switch {
		case millis >= 0 && now.Sub(r.activeSince).Milliseconds() > millis:
			return config.RetentionMs
		case bytes >= 0 && (!r.BytesBefore.Known || r.BytesBefore.Value > bytes):
			return config.RetentionBytes
		}
	}
	return ""
}

// IfInterrupted implements change.Interruptible.
func (*Plan) IfInterrupted() string {
	return "the configs are as before, and a cleaner that has begun a log finishes it"
}

// Verdict implements change.Plan.
func (p *Plan) Verdict() error {
	err := p.Skipped.Err()
	if recap, found := errors.AsType[ui.Recap](err); found {
		for _, offline := range p.Offline {
			recap.Reason += fmt.Sprintf("\nstop broker %d, and run on its host: %s", offline.Broker, offline.Command)
		}
		return recap
	}
	return err
}
