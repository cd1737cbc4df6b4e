package capacity

import (
	"cmp"
	"maps"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
)

// Ingest is measured only over at least this much history. A log that retention
// has already trimmed cannot show more than it keeps, so less will do there.
const (
	minHistoryMs        = 60 * 60_000
	minTrimmedHistoryMs = 1000
)

// Ask adds to a request the facts that NewSurvey needs.
func Ask(request *view.Request) {
	request.TopicKeys = append(request.TopicKeys, topicKeys()...)
	request.BrokerKeys = append(request.BrokerKeys, checkIntervalKey)
	request.Writes = true
}

// WhatIf replaces facts about every surveyed topic. Zero values replace nothing.
type WhatIf struct {
	Cluster
	Configs                       map[string]string // normalized
	Partitions, ReplicationFactor int64
	DailyIngest                   Amount // of each topic, before replication
}

// UnboundedCause says why a topic has no bound.
type UnboundedCause string

// The causes.
const (
	KeptForever UnboundedCause = "infinite_retention"
	CompactOnly UnboundedCause = "compact_only"
	Unmeasured  UnboundedCause = "unmeasured" // it has only a time limit, and its ingest is unknown
	Blocked     UnboundedCause = "retention_blocked"
)

// Survey is the plan for real topics. Its own Need is the whole cluster's.
//
// In both totals a topic without a bound counts at its present size, unless no
// topic has one; OpenEnded lists those topics.
type Survey struct {
	Need
	// Node is absent if the facts are about several brokers.
	Node      *NodeNeed   `json:"node,omitempty"`
	Shares    *Shares     `json:"brokers,omitempty"`
	Topics    []TopicPlan `json:"topics"`
	OpenEnded []string    `json:"open_ended_topics"`
	Volumes   []Forecast  `json:"volumes"`
	// Future is set by Foresee.
	Future *Future `json:"future,omitempty"`
	// Assumed lists the settings taken at Kafka's default because their source is unknown.
	Assumed []string `json:"assumed_configs"`

	whatIf    WhatIf
	hidden    bool
	lastWrite int64
}

// NodeNeed is the part of a Survey that falls on the node.
type NodeNeed struct {
	Need
	SizeBytes int64 `json:"size_bytes"`
	// The files and maps that segments take now, and once the bounded topics are at their limits.
	OpenFiles      Amount `json:"open_files"`
	MemoryMaps     Amount `json:"memory_maps"`
	PeakOpenFiles  int64  `json:"peak_open_files"`
	PeakMemoryMaps int64  `json:"peak_memory_maps"`
}

// TopicPlan is one topic's part of a Survey. Its own Need is the whole cluster's.
type TopicPlan struct {
	Name              string `json:"name"`
	Partitions        int64  `json:"partitions"`
	ReplicationFactor int64  `json:"replication_factor"`
	RetentionBytes    int64  `json:"retention_bytes"` // -1 if off, or if the policy lacks delete
	RetentionMs       int64  `json:"retention_ms"`
	SizeBytes         int64  `json:"size_bytes"`         // of the replicas seen
	DailyIngest       Amount `json:"daily_ingest_bytes"` // before replication
	Need
	Node      Need           `json:"node"`
	Unbounded UnboundedCause `json:"unbounded,omitempty"`
	// Blocked says what keeps retention from trimming a replica. Need then leaves out the limits that it defeats.
	Blocked Blocker `json:"retention_blocked_by,omitempty"`
	// IgnoredLimit is set where retention.bytes does nothing, as the policy lacks delete.
	IgnoredLimit bool `json:"retention_bytes_ignored,omitempty"`

	// Remote is set for a tiered topic, whose Need is then only for the local limits.
	Remote *Remote `json:"remote,omitempty"`

	policy       policy
	wholePolicy  *policy
	replicas     []view.Replica
	rates        []Amount // of each of replicas, in bytes a day
	applied      []policy // to each of replicas
	nodeReplicas int64
	nodeDaily    Amount
}

// NewSurvey plans for every topic of a snapshot that was gathered with Ask.
func NewSurvey(snapshot *view.Snapshot, whatIf WhatIf) (*Survey, error) {
	overhead, err := whatIf.overhead()
	if err != nil {
		return nil, err
	}
	s := &Survey{whatIf: whatIf, hidden: !snapshot.ConfigGaps.Whole(), lastWrite: lastWrite(snapshot)}
	assumed := map[string]bool{}
	for _, topic := range snapshot.Topics {
		topic.Configs = whatIf.over(topic.Configs)
		plan := TopicPlan{Name: topic.Name, replicas: snapshot.Of(topic.Name)}
		plan.readPolicy(&topic, snapshot.BrokerConfigs, assumed)
		plan.measure(&topic, whatIf, s.lastWrite)
		plan.findBlockers(snapshot.Time)
		if whatIf.Brokers > 0 && whatIf.Brokers < plan.ReplicationFactor {
			return nil, tooFewBrokers(&plan, whatIf.Brokers)
		}
		if err := plan.work(overhead); err != nil {
			return nil, err
		}
		s.Topics = append(s.Topics, plan)
		if plan.Unbounded != "" {
			s.OpenEnded = append(s.OpenEnded, plan.Name)
		}
	}
	s.Assumed = slices.Sorted(maps.Keys(assumed))
	if err := s.total(snapshot); err != nil {
		return nil, err
	}
	s.Volumes = s.forecast(snapshot)
	return s, nil
}

func tooFewBrokers(t *TopicPlan, brokers int64) error {
	return failure.Invalid("%s has %d replicas, which need as many brokers, but there would be %d", t.Name,
		t.ReplicationFactor, brokers)
}

// Topic returns the plan for one of the snapshot's topics.
func (s *Survey) Topic(name string) *TopicPlan {
	i, _ := slices.BinarySearchFunc(s.Topics, name, func(t TopicPlan, name string) int { return cmp.Compare(t.Name, name) })
	return &s.Topics[i]
}

func (w WhatIf) over(configs map[string]view.Config) map[string]view.Config {
	if len(w.Configs) == 0 {
		return configs
	}
	configs = maps.Clone(configs)
	for key, value := range w.Configs {
		configs[key] = view.Config{Value: value}
	}
	return configs
}

// lastWrite is where ingest is measured up to, so that the time for which a
// broker has been stopped does not count as a quiet time.
func lastWrite(snapshot *view.Snapshot) (last int64) {
	now := snapshot.Time.UnixMilli()
	for i := range snapshot.Partitions {
		if newest := snapshot.Partitions[i].Newest.Value; newest <= now+minHistoryMs {
			last = max(last, min(newest, now))
		}
	}
	return cmp.Or(last, now)
}

func (t *TopicPlan) readPolicy(topic *view.TopicFacts, broker map[string]view.Config, assumed map[string]bool) {
	t.policy, t.wholePolicy = policyOf(topic, broker), wholePolicyOf(*topic, broker)
	t.RetentionBytes, t.RetentionMs = t.policy.RetentionBytes, t.policy.RetentionMs
	deciding := []string{config.CleanupPolicy, config.RetentionBytes, config.RetentionMs, config.SegmentBytes}
	if !topic.Has("delete") {
		deciding, t.IgnoredLimit = deciding[:1], topic.Configs[config.RetentionBytes].Int(Unlimited) >= 0
	}
	if !topic.Has("delete") && topic.Has("compact") {
		t.Unbounded = CompactOnly
	}
	for _, key := range deciding {
		if topic.Configs[key].Assumed {
			assumed[key] = true
		}
	}
}

// measure finds the topic's shape and ingest, and the node's part of them.
func (t *TopicPlan) measure(topic *view.TopicFacts, whatIf WhatIf, lastWrite int64) {
	seen := view.Sum(t.replicas)
	local := int64(len(t.replicas))
	partitions, factor := max(cmp.Or(topic.Partitions.Value, seen.Partitions), 1), max(topic.ReplicationFactor.Value, 1)
	t.Partitions, t.ReplicationFactor = cmp.Or(whatIf.Partitions, partitions), cmp.Or(whatIf.ReplicationFactor, factor)
	t.SizeBytes = seen.SizeBytes.Value
	// The node keeps its share of the replicas, but never holds a partition twice.
	t.nodeReplicas = min(scale(t.Partitions*t.ReplicationFactor, local, partitions*factor).Value, t.Partitions)

	var daily, measured, empty int64
	for i := range t.replicas {
		rate := dailyRate(&t.replicas[i], lastWrite)
		t.rates = append(t.rates, rate)
		if rate.Known {
			daily, measured = daily+rate.Value, measured+1
		} else if t.replicas[i].IsEmpty() {
			empty++
		}
	}
	switch {
	case whatIf.DailyIngest.Known:
		t.DailyIngest, t.rates = whatIf.DailyIngest, nil
	case measured > 0: // the replicas that were not measured are taken to be like the others
		t.DailyIngest = scale(daily, partitions, measured+empty)
	}
	if t.DailyIngest.Known {
		t.nodeDaily = scale(t.DailyIngest.Value, t.nodeReplicas, t.Partitions)
	}
}

func dailyRate(p *view.Replica, lastWrite int64) Amount {
	history := lastWrite - p.Writes.Value.Since
	if !p.Writes.Known || history < minTrimmedHistoryMs || history < minHistoryMs && p.StartOffset.Value == 0 {
		return Amount{}
	}
	return scale(p.Writes.Value.Bytes, dayMs, history)
}

func (t *TopicPlan) work(overhead int64) error {
	var m exact
	cluster := load{policy: t.policy, replicas: t.Partitions * t.ReplicationFactor, overhead: overhead}
	cluster.daily = Amount{Value: m.scale(t.DailyIngest.Value, t.ReplicationFactor, 1), Known: t.DailyIngest.Known}
	// People write the largest number for "no limit", and Kafka takes it.
	if !scale(cluster.replicas, cluster.RetentionBytes, 1).Known || cluster.RetentionBytes > noRealDisk {
		cluster.RetentionBytes = Unlimited
	}
	if cluster.RetentionMs > noRealTime {
		cluster.RetentionMs = Unlimited
	}
	t.policy = cluster.policy
	node := load{policy: t.policy, replicas: t.nodeReplicas, daily: t.nodeDaily, overhead: overhead}
	var clusterErr, nodeErr error
	t.Need, clusterErr = cluster.need()
	t.Node, nodeErr = node.need()
	t.Remote = remoteOf(t.wholePolicy, cluster, t.ReplicationFactor, t.replicas)
	switch {
	case t.Required.Known || t.Unbounded != "":
	case t.Blocked != "":
		t.Unbounded = Blocked
	case t.policy.RetentionMs >= 0:
		t.Unbounded = Unmeasured
	default:
		t.Unbounded = KeptForever
	}
	return cmp.Or(m.err(), clusterErr, nodeErr)
}

// Limits above these stand for none: an exabyte in one partition, and a thousand years.
const (
	noRealDisk = 1e18
	noRealTime = 1000 * 365 * dayMs
)

func (s *Survey) total(snapshot *view.Snapshot) error {
	var m exact
	zero := view.Known[int64](0)
	s.Need = Need{SizeBound: zero, TimeBound: zero, Required: zero, Peak: zero, Arrivals: zero}
	node := &NodeNeed{Need: s.Need}
	brokers, peakSegments := cmp.Or(s.whatIf.Brokers, snapshot.Brokers.Value), int64(0)
	pinned := s.Need // of the topics that have a replica on every broker
	for i := range s.Topics {
		t := &s.Topics[i]
		presentBytes := m.scale(t.SizeBytes, t.Partitions*t.ReplicationFactor, max(int64(len(t.replicas)), 1))
		s.add(&m, t.Need, presentBytes)
		if t.ReplicationFactor >= brokers {
			pinned.add(&m, t.Need, presentBytes)
		}
		node.add(&m, t.Node, t.SizeBytes)
		node.SizeBytes += t.SizeBytes
		peakSegments = m.sum(peakSegments, t.peakSegments())
	}
	if len(s.Topics) > 0 && len(s.OpenEnded) == len(s.Topics) {
		s.Required, s.Peak, node.Required, node.Peak = Amount{}, Amount{}, Amount{}, Amount{}
	}
	segments := view.Sum(snapshot.Partitions).Segments
	node.OpenFiles = Amount{Value: segments.Value * filesPerSegment, Known: segments.Known}
	node.MemoryMaps = Amount{Value: segments.Value * mapsPerSegment, Known: segments.Known}
	node.PeakOpenFiles, node.PeakMemoryMaps = m.scale(peakSegments, filesPerSegment, 1), m.scale(peakSegments, mapsPerSegment, 1)
	if !slices.ContainsFunc(snapshot.Dirs, func(d view.Dir) bool { return d.Broker != snapshot.Dirs[0].Broker }) {
		s.Node = node
	}
	if brokers > 1 {
		s.Shares = s.share(brokers, pinned)
	}
	return m.err()
}

// add counts a topic in a total: at presentBytes, if it has no bound.
func (n *Need) add(m *exact, topic Need, presentBytes int64) {
	sum := func(a, b Amount) Amount { return Amount{Value: m.sum(a.Value, b.Value), Known: a.Known && b.Known} }
	n.SizeBound, n.TimeBound = sum(n.SizeBound, topic.SizeBound), sum(n.TimeBound, topic.TimeBound)
	if !topic.Required.Known {
		topic = Need{Required: view.Known(presentBytes), Peak: view.Known(presentBytes)}
	}
	n.Required, n.Peak = sum(n.Required, topic.Required), sum(n.Peak, topic.Peak)
	n.Arrivals = sum(n.Arrivals, view.Known(topic.Arrivals.Value))
	n.ExtraSegments, n.Indexes = m.sum(n.ExtraSegments, topic.ExtraSegments), m.sum(n.Indexes, topic.Indexes)
}

// peakSegments is how many segments the node's replicas hold at their limits, and at least what they hold now.
func (t *TopicPlan) peakSegments() int64 {
	now := view.Sum(t.replicas).Segments.Value
	bound := t.Node.bound()
	if !bound.Known || t.nodeReplicas == 0 {
		return now
	}
	segment := t.policy.SegmentBytes
	if t.nodeDaily.Value > 0 { // a quiet log rolls by time before a segment is full
		if byTime := scale(t.nodeDaily.Value/t.nodeReplicas, t.policy.SegmentMs, dayMs); byTime.Known {
			segment = min(segment, byTime.Value)
		}
	}
	return max(now, t.nodeReplicas*(scale(bound.Value/t.nodeReplicas, 1, max(segment, 1)).Value+1))
}
