package replicas

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

// Flag names a weakness.
type Flag string

// The flags.
const (
	OneReplica      Flag = "one-replica"
	MinISROne       Flag = "min-isr-1"
	NoSlack         Flag = "no-slack"
	UncleanElection Flag = "unclean-election"
	ShrunkenISR     Flag = "shrunken-isr"
	Offline         Flag = "offline"
	UnevenLeaders   Flag = "uneven-leaders"
)

// Flags lists every flag.
func Flags() []Flag {
	return []Flag{OneReplica, MinISROne, NoSlack, UncleanElection, ShrunkenISR, Offline, UnevenLeaders}
}

// Durability is the outcome of an audit.
type Durability struct {
	Topics   []TopicDurability `json:"topics"`
	Brokers  []BrokerLoad      `json:"brokers"`
	Findings []Finding         `json:"findings"`

	ignored []Flag
}

// TopicDurability is what a topic's weakest partition survives.
type TopicDurability struct {
	Name              string `json:"name"`
	ReplicationFactor int    `json:"replication_factor"`
	MinInsyncReplicas int    `json:"min_insync_replicas"`
	InSync            int    `json:"in_sync"`
	UncleanElection   bool   `json:"unclean_election"`

	Acks0   Survival `json:"acks_0"`
	Acks1   Survival `json:"acks_1"`
	AcksAll Survival `json:"acks_all"`
}

// Survival counts the brokers that may fail, whichever they are.
type Survival struct {
	WithoutLoss int `json:"without_loss"`
	// WithoutRefusal holds while all replicas are in sync.
	WithoutRefusal int `json:"without_refusal"`
	// WithoutRefusalNow counts from the present ISRs. It is -1 if writes are refused already.
	WithoutRefusalNow int `json:"without_refusal_now"`
}

// BrokerLoad is a broker's share of the audited partitions.
type BrokerLoad struct {
	ID        int32 `json:"id"`
	Replicas  int   `json:"replicas"`
	Leads     int   `json:"leads"`
	Preferred int   `json:"preferred"` // the partitions whose first replica it is
}

// Finding is one weakness.
type Finding struct {
	Topic  string `json:"topic,omitempty"` // absent for the cluster as a whole
	Flag   Flag   `json:"flag"`
	Detail string `json:"detail"`
}

// Audit checks the durability of the named topics. Along with an error it returns the topics that it could check.
func Audit(ctx context.Context, v *view.View, names []string, ignored []Flag) (*Durability, error) {
	topics, configs, err := v.TopicsWithConfigs(ctx, names, view.Placement)
	d, unknown := auditTopics(topics, configs, ignored)
	return d, errors.Join(err, unknown)
}

func auditTopics(topics []view.Topic, configs []view.EntityConfigs, ignored []Flag) (*Durability, error) {
	values := map[string][]config.Value{}
	for _, entity := range configs {
		values[entity.Name] = entity.Values
	}
	d := &Durability{ignored: ignored}
	var partitions []*kraft.Partition
	var unknown []string
	for _, topic := range topics {
		find := func(name string) int {
			return slices.IndexFunc(values[topic.Name], func(v config.Value) bool { return v.Name == name })
		}
		minimum, unclean := find(config.MinInsyncReplicas), find("unclean.leader.election.enable")
		if minimum < 0 || unclean < 0 || len(topic.Partitions) == 0 || !topic.Partitions[0].State.Known {
			unknown = append(unknown, topic.Name)
			continue
		}
		first := len(partitions)
		for _, p := range topic.Partitions {
			partitions = append(partitions, p.State.Value)
		}
		d.addTopic(TopicDurability{
			Name:              topic.Name,
			MinInsyncReplicas: max(1, int(values[topic.Name][minimum].Int())),
			UncleanElection:   values[topic.Name][unclean].Bool(),
		}, partitions[first:])
	}
	d.addBrokers(partitions)
	if len(unknown) > 0 {
		return d, fmt.Errorf(
			"the replicas or configs of %s, such as %s, cannot be seen from here; ask the running cluster with --bootstrap-server",
			ui.Count(len(unknown), "topic"),
			unknown[0],
		)
	}
	return d, nil
}

func (d *Durability) flag(topic string, flag Flag, format string, args ...any) {
	if !slices.Contains(d.ignored, flag) {
		d.Findings = append(d.Findings, Finding{topic, flag, fmt.Sprintf(format, args...)})
	}
}

func (d *Durability) addTopic(t TopicDurability, partitions []*kraft.Partition) {
	t.ReplicationFactor, t.InSync = replicaCount(partitions[0]), inSync(partitions[0])
	var shrunken, offline int
	for _, p := range partitions {
		t.ReplicationFactor, t.InSync = min(t.ReplicationFactor, replicaCount(p)), min(t.InSync, inSync(p))
		if inSync(p) == 0 {
			offline++
		} else if inSync(p) < replicaCount(p) {
			shrunken++
		}
	}
	t.countSurvivals()
	d.Topics = append(d.Topics, t)
	d.flagSettings(t)
	if shrunken > 0 {
		d.flag(t.Name, ShrunkenISR, "replicas are out of sync in %d of %s", shrunken, ui.Count(len(partitions), "partition"))
	}
	if offline > 0 {
		d.flag(t.Name, Offline, "there is no leader for %d of %s", offline, ui.Count(len(partitions), "partition"))
	}
}

// replicaCount leaves out those that a reassignment is still adding.
func replicaCount(p *kraft.Partition) int { return len(p.Replicas) - len(p.Adding) }

// inSync is 0 without a leader: Kafka keeps the last member in the ISR even when it is dead.
func inSync(p *kraft.Partition) int {
	if p.Leader == kraft.NoLeader {
		return 0
	}
	return len(p.ISR)
}

func (t *TopicDurability) countSurvivals() {
	// An acknowledgement of 0 or 1 can precede any second copy.
	t.Acks0 = Survival{WithoutRefusal: t.ReplicationFactor - 1, WithoutRefusalNow: t.InSync - 1}
	t.Acks1 = t.Acks0
	// A broker caps the minimum at the number of replicas.
	copies := min(t.MinInsyncReplicas, t.ReplicationFactor)
	t.AcksAll = Survival{copies - 1, t.ReplicationFactor - copies, max(-1, t.InSync-copies)}
}

func (d *Durability) flagSettings(t TopicDurability) {
	switch {
	case t.ReplicationFactor == 1:
		d.flag(t.Name, OneReplica, "losing one disk loses its records, whatever the acks")
	case t.MinInsyncReplicas == 1:
		d.flag(t.Name, MinISROne, "once the followers fall behind, acks=all is no safer than acks=1")
	case t.MinInsyncReplicas >= t.ReplicationFactor:
		d.flag(t.Name, NoSlack, "min.insync.replicas=%d with %d replicas: one restart stops acks=all writes",
			t.MinInsyncReplicas, t.ReplicationFactor)
	}
	if t.UncleanElection && t.ReplicationFactor > 1 {
		d.flag(t.Name, UncleanElection, "a replica that is behind may become leader, and drop acknowledged records")
	}
}

// leaderSlack is how far above an even share a broker may lead, in percent.
const leaderSlack = 20

func (d *Durability) addBrokers(partitions []*kraft.Partition) {
	loads := map[int32]*BrokerLoad{}
	for _, p := range partitions {
		for rank, id := range p.Replicas {
			if loads[id] == nil {
				loads[id] = &BrokerLoad{ID: id}
			}
			if loads[id].Replicas++; rank == 0 {
				loads[id].Preferred++
			}
			if p.Leader == id {
				loads[id].Leads++
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(loads)) {
		load := *loads[id]
		d.Brokers = append(d.Brokers, load)
		even := (len(partitions) + len(loads) - 1) / len(loads)
		if load.Leads <= even+max(1, even*leaderSlack/100) {
			continue
		}
		remedy := "it is the first replica of too many, which kdir replicas balance --leaders-only fixes"
		if load.Preferred < load.Leads {
			remedy = fmt.Sprintf("a preferred election (kdir replicas elect) with all replicas in sync would leave it %d",
				load.Preferred)
		}
		d.flag("", UnevenLeaders, "broker %d leads %d of %d partitions; %s", id, load.Leads, len(partitions), remedy)
	}
}

// Verdict is a failure.Found if anything was flagged, or nil.
func (d *Durability) Verdict() error {
	if len(d.Findings) > 0 {
		return failure.Found("the audit raised %s", ui.Count(len(d.Findings), "flag"))
	}
	return nil
}
