package replicas

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
)

// StopCheck says whether some nodes may stop.
type StopCheck struct {
	// Safe is set if nothing would fail, and nothing is unknown.
	Safe    bool    `json:"safe"`
	Without []int32 `json:"without"`
	// Checked counts the selected partitions, and Failing lists those that would be offline or under their minimum.
	Checked int       `json:"partitions_checked"`
	Failing []Failing `json:"partitions"`
	// Quorum is nil under ZooKeeper, and if it is unknown.
	Quorum  *QuorumLeft `json:"quorum"`
	Unknown []string    `json:"unknown"`

	zooKeeper bool
}

// Failing is a partition that would refuse some clients.
type Failing struct {
	store.TopicPartition
	// State is "offline" or "under_min_isr".
	State    string  `json:"state"`
	Replicas []int32 `json:"replicas"`
	ISR      []int32 `json:"isr"`
	ISRAfter []int32 `json:"isr_after"`
	MinISR   int     `json:"min_isr"`
}

// QuorumLeft is the controllers after the stop. All are zero if no controller is active.
type QuorumLeft struct {
	Voters int `json:"voters"`
	Left   int `json:"left"`
	Needed int `json:"needed"`
}

func (q *QuorumLeft) fails() bool { return q != nil && (q.Voters == 0 || q.Left < q.Needed) }

// CheckStop works out what a running cluster would be without some of its nodes.
func CheckStop(ctx context.Context, v *view.View, without []int32) (*StopCheck, error) {
	r, err := v.Replication(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkNodesExist(r, without); err != nil {
		return nil, err
	}
	c := &StopCheck{Without: without, zooKeeper: errors.Is(r.Quorum.Reason, errors.ErrUnsupported)}
	c.unknown(r.Stale())
	gone := slices.Clone(without)
	for _, b := range r.Brokers {
		if b.Down() {
			gone = append(gone, b.ID)
		}
	}
	if r.Quorum.Known {
		c.Quorum, err = quorumLeft(ctx, v.Client, r.Quorum.Value, without)
		c.unknown(err)
	} else if !c.zooKeeper {
		c.unknown(r.Quorum.Reason)
	}
	c.unknown(r.Gaps.Join())
	topics, err := v.LiveTopics(ctx)
	if err != nil {
		return nil, err
	}
	topics = live.Keep(topics, func(tp store.TopicPartition) bool { return v.Filter.MatchTopic(tp.Topic) })
	settings, err := v.Client.TopicSettings(ctx, live.NamesOf(topics), []string{config.MinInsyncReplicas})
	c.unknown(err)
	for _, t := range topics {
		minimum := view.Config{Value: settings[t.Name].Topic[config.MinInsyncReplicas]}.Int(1)
		for _, p := range t.Partitions {
			c.add(t.Name, p, int(minimum), gone)
		}
	}
	c.Safe = c.Verdict() == nil
	return c, ctx.Err()
}

// checkNodesExist refuses a mistyped id, for which the answer would be a wrong yes.
func checkNodesExist(r *view.Replication, ids []int32) error {
	var known []int32
	for _, b := range r.Brokers {
		known = append(known, b.ID)
	}
	for _, voter := range r.Quorum.Value.Voters {
		known = append(known, voter.ID)
	}
	knowsVoters := len(r.Quorum.Value.Voters) > 0 || errors.Is(r.Quorum.Reason, errors.ErrUnsupported)
	for _, id := range ids {
		if knowsVoters && !slices.Contains(known, id) {
			return failure.Invalid("the cluster has no broker or controller %d; it has %s", id,
				ui.List(ui.Ints(slices.Compact(slices.Sorted(slices.Values(known)))), 12))
		}
	}
	return nil
}

// fetchTimeout is Kafka's default controller.quorum.fetch.timeout.ms. A follower fetches twice a second.
const fetchTimeout = 2 * time.Second

// quorumLeft counts a voter only once it has caught up after the check began.
// A voter that was stopped a moment ago would otherwise look healthy.
func quorumLeft(ctx context.Context, client *live.Client, quorum live.Quorum, without []int32) (*QuorumLeft, error) {
	if quorum.Leader == kraft.NoLeader {
		return &QuorumLeft{}, nil
	}
	var since int64
	for _, voter := range quorum.Voters {
		if slices.Contains(without, voter.ID) {
			since = slices.MaxFunc(quorum.Voters,
				func(a, b live.Voter) int { return cmp.Compare(a.CaughtUp, b.CaughtUp) }).CaughtUp
		}
	}
	for began := time.Now(); ; {
		left, expected := &QuorumLeft{Voters: len(quorum.Voters), Needed: len(quorum.Voters)/2 + 1}, 0
		for _, voter := range quorum.Voters {
			if voter.Down || slices.Contains(without, voter.ID) {
				continue
			}
			if expected++; voter.CaughtUp >= since {
				left.Left++
			}
		}
		if left.Left == expected || time.Since(began) > fetchTimeout || !live.Pause(ctx, fetchTimeout/8) {
			return left, nil
		}
		var err error
		if quorum, err = client.Quorum(ctx); err != nil {
			return nil, err
		}
	}
}

func (c *StopCheck) add(topic string, p kraft.Partition, minimum int, gone []int32) {
	c.Checked++
	f := Failing{
		TopicPartition: store.TopicPartition{Topic: topic, Partition: p.Index}, Replicas: p.Replicas, ISR: p.ISR,
		ISRAfter: slices.DeleteFunc(slices.Clone(p.ISR), func(id int32) bool { return slices.Contains(gone, id) }),
		MinISR:   min(minimum, len(p.Replicas)), // as the broker caps it
	}
	switch {
	case p.Leader == kraft.NoLeader || len(f.ISRAfter) == 0:
		f.State, f.ISRAfter = "offline", nil
	case len(f.ISRAfter) < f.MinISR:
		f.State = "under_min_isr"
	default:
		return
	}
	c.Failing = append(c.Failing, f)
}

func (c *StopCheck) unknown(err error) {
	if err != nil {
		c.Unknown = append(c.Unknown, strings.Split(failure.Text(err), "\n")...)
	}
}
