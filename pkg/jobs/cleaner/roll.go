package cleaner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/base/units"
	"kdir/pkg/core/journal"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/record"
)

const (
	// minRollLag bounds how often a topic would roll and be cleaned if its setting were left behind.
	minRollLag = 30 * time.Second
	// clockMargin allows for a broker's clock that is a little behind this machine's.
	clockMargin = 2 * time.Second
)

// youngestAge is that of the topic's active segments that are to roll.
func (t *topic) youngestAge(now time.Time) time.Duration {
	youngest := slices.MaxFunc(t.replicas((*Replica).needsRoll),
		func(a, b *Replica) int { return a.activeSince.Compare(b.activeSince) })
	return now.Sub(youngest.activeSince)
}

// rollLag is the age at which the topic's segments are to roll. The longer it is, the less it matters if it stays.
func (t *topic) rollLag(now time.Time) (millis int64) {
	lag := max(t.youngestAge(now)/2, minRollLag).Truncate(time.Second).Milliseconds()
	return min(max(lag, t.value(minLagKey).Int()), t.ownRollLag()) // Kafka refuses less than the minimum lag
}

// ownRollLag is the age at which the topic's segments roll without kdir.
func (t *topic) ownRollLag() (millis int64) {
	return min(t.value("segment.ms").Int(), t.value(maxLagKey).Int())
}

func (t *topic) rollSettings(lag int64) map[string]string {
	if lag >= t.ownRollLag() {
		return nil
	}
	values := map[string]string{maxLagKey: strconv.FormatInt(lag, 10)}
	if t.value(jitterKey).Int() > 0 { // Kafka subtracts it from the lag, and below zero every append would roll
		values[jitterKey] = "0"
	}
	return values
}

// roll starts a new segment on each replica that needs it.
func (r *runner) roll(ctx context.Context) error {
	began := r.options.Clock()
	if err := r.rollOnce(ctx); err != nil {
		return err
	}
	// A follower may count a segment's age from a later batch than its first, and clocks differ.
	for _, replica := range r.replicas((*Replica).needsRoll) {
		replica.activeSince = began
	}
	if err := r.rollOnce(ctx); err != nil {
		return err
	}
	for _, replica := range r.replicas((*Replica).needsRoll) {
		replica.fail(offlineError{fmt.Errorf("broker %d has not rolled the active segment", replica.Broker)})
	}
	return nil
}

func (r *runner) rollOnce(ctx context.Context) error {
	if len(r.replicas((*Replica).needsRoll)) == 0 {
		return nil
	}
	producer, err := r.unusedProducer(ctx)
	if err != nil {
		for _, t := range r.topics {
			if t.rolls() && ctx.Err() == nil {
				t.fail(err)
			}
		}
		return ctx.Err()
	}
	lags, err := r.awaitAge(ctx)
	if err != nil {
		return err
	}
	for t := range lags { // more may have been written since the plan
		if err := r.checkUnread(ctx, t); err != nil && ctx.Err() == nil {
			t.fail(err)
		}
	}
	if err := r.set(ctx, (*topic).rolls, func(t *topic) map[string]string { return t.rollSettings(lags[t]) }); err != nil {
		return err
	}
	byBroker(r.replicas((*Replica).needsRoll), func(id int32, _ []*Replica) {
		_ = r.keeper.await(ctx, id) // a broker that lacks the setting does not roll, which shows below
	})
	rolling := slices.DeleteFunc(slices.Clone(r.Partitions), func(part *Partition) bool {
		return !slices.ContainsFunc(part.Replicas, (*Replica).needsRoll)
	})
	marked, errs := store.TryEach(rolling, func(part *Partition) (record.Offset, error) { return r.mark(ctx, part, producer) })
	// A follower must append the marker while the setting holds.
	byBroker(r.replicas((*Replica).needsRoll), func(_ int32, replicas []*Replica) {
		var silence error
		for _, replica := range replicas {
			at := slices.Index(rolling, replica.partition)
			err := errors.Join(errs[at], silence)
			if err == nil {
				err = journal.Persist(ctx, r.view.Client, func() error { return r.noteRoll(ctx, replica, marked[at]) })
				if err != nil && isSilence(err) {
					silence = err
				}
			}
			if err != nil && ctx.Err() == nil {
				replica.fail(err)
			}
		}
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := r.keeper.restore(ctx); errors.Is(err, errReplaced) {
		return err
	}
	return nil // the end of the run tries again what could not be put back
}

func (r *runner) unusedProducer(ctx context.Context) (producer store.Producer, err error) {
	_ = journal.Persist(ctx, r.view.Client, func() error {
		if producer, err = r.view.Client.UnusedProducer(ctx); errors.Is(err, kerr.ClusterAuthorizationFailed) {
			err = errors.New("this user lacks the right IDEMPOTENT_WRITE on CLUSTER")
			return nil
		}
		return err
	})
	if err != nil {
		return producer, fmt.Errorf("the marker that rolls a segment needs a producer id: %w", err)
	}
	return producer, nil
}

// awaitAge returns the lag for each topic that is to roll, once its active segments are older than that.
func (r *runner) awaitAge(ctx context.Context) (map[*topic]int64, error) {
	now, lags, wait := r.options.Clock(), map[*topic]int64{}, time.Duration(0)
	for _, t := range r.topics {
		if t.rolls() {
			lags[t] = t.rollLag(now)
			lag := time.Duration(min(lags[t], minRollLag.Milliseconds())) * time.Millisecond
			wait = max(wait, lag+clockMargin-t.youngestAge(now))
		}
	}
	if wait > 0 {
		r.tell("Waiting %s, as an active segment is too young to roll.",
			units.FormatDuration(wait.Truncate(time.Second)+time.Second))
		live.Pause(ctx, wait)
	}
	return lags, ctx.Err()
}

// mark appends an abort marker for a producer that has written nothing, which no consumer gets as a record. It returns an offset past it.
func (r *runner) mark(ctx context.Context, part *Partition, producer store.Producer) (end record.Offset, err error) {
	client := r.view.Client
	_ = journal.Persist(ctx, client, func() error {
		var topics []live.Topic
		if topics, err = client.Topics(ctx, []string{part.Topic}); err != nil {
			return nil
		}
		topics = live.Keep(topics, func(tp store.TopicPartition) bool { return tp == part.TopicPartition })
		if len(topics) == 0 || topics[0].ID != part.topic.ID {
			err = errDeleted
			return nil
		}
		err = client.AbortTransaction(context.WithoutCancel(ctx), part.TopicPartition, topics[0].Partitions[0].Leader, producer)
		if err == nil {
			part.Markers++
			listed := client.Offsets(ctx, topics, live.HighWatermark)[part.TopicPartition]
			end, err = listed.Offset, listed.Err
		} else if errors.Is(err, kerr.NotLeaderForPartition) {
			return err
		} else if errors.Is(err, kerr.ClusterAuthorizationFailed) {
			err = errors.New("this user lacks the right CLUSTER_ACTION on CLUSTER, which Kafka needs for it before 3.8")
		}
		return nil
	})
	if err != nil {
		return 0, fmt.Errorf("the marker that rolls the segment: %w", err)
	}
	return end, nil
}

// noteRoll fails until the replica has the marker. If a new segment has begun by then, the replica needs no further roll.
func (r *runner) noteRoll(ctx context.Context, replica *Replica, marked record.Offset) error {
	log, err := r.open(ctx, replica)
	if err == nil && log.Watermark < marked {
		err = errors.New("it has not fetched the marker that rolls the segment")
	}
	var active live.Segment
	if err == nil {
		active, err = log.SegmentAt(ctx, log.Watermark, *replica.rollsFrom-1)
	}
	if err != nil {
		return fmt.Errorf("broker %d: %w", replica.Broker, err)
	}
	if active.First >= *replica.rollsFrom {
		replica.rollsFrom, replica.CleanableEnd = nil, active.First
	}
	return nil
}
