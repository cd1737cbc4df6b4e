package assertion

import (
	"math/big"
	"slices"
	"strconv"

	"kdir/pkg/capacity"
	"kdir/pkg/config"
	"kdir/pkg/facts"
	"kdir/pkg/freespace"
	"kdir/pkg/units"
)

// unit says how a fact's values are typed and printed.
type unit int

const (
	count unit = iota
	fraction
	bytes
	age
	freeSpace
	configValue
)

// scope says what a fact is about.
type scope int

const (
	ofEither scope = iota // the topic that the rule names, or else the node
	ofTopic               // the topic that the rule names, or else each that is not internal
	ofNode
	ofDir // each dir
)

type fact struct {
	name  string
	unit  unit
	scope scope
	// ask adds to a request what the fact costs.
	ask  func(*facts.Request)
	read func(*subject) reading
}

// subject is the topic, dir or node that a rule is checked on.
type subject struct {
	name     string
	snapshot *facts.Snapshot
	replicas []facts.Partition
	topic    *facts.Topic
	dir      *facts.Dir
	survey   func() *capacity.Survey // nil if it cannot be made
}

// reading is a fact's value on one subject. The zero value is unknown.
type reading struct {
	value
	known   bool
	shown   string // if the unit's own format will not do
	assumed bool
}

func number(f facts.Fact[int64]) reading { return reading{value: whole(f.Value), known: f.Known} }

func unlimited(shown string) reading {
	return reading{value: value{unlimited: true}, known: true, shown: shown}
}

func measuredFacts() []fact {
	total := func(name string, u unit, of func(facts.Total) facts.Fact[int64]) fact {
		return fact{name, u, ofEither, nil, func(s *subject) reading { return number(of(facts.Sum(s.replicas))) }}
	}
	sum := func(name string, u unit, ask func(*facts.Request), of func(*facts.Partition) facts.Fact[int64]) fact {
		return fact{name, u, ofEither, ask, func(s *subject) reading { return s.sum(of, u == count) }}
	}
	bound := func(name string, of func(capacity.Need) capacity.Amount) fact {
		return fact{name, bytes, ofEither, capacity.Ask, func(s *subject) reading { return s.bound(of) }}
	}
	type partition = *facts.Partition
	return []fact{
		{"topics", count, ofNode, nil, (*subject).topics},
		{"partitions", count, ofEither, nil, (*subject).partitions},
		{"replication_factor", count, ofTopic, nil, func(s *subject) reading { return number(s.topic.ReplicationFactor) }},
		sum("records", count, func(r *facts.Request) { r.Records = true }, func(p partition) facts.Fact[int64] { return p.Records }),
		total("offsets", count, func(t facts.Total) facts.Fact[int64] { return t.Offsets }),
		sum("log_start_offset", count, nil, func(p partition) facts.Fact[int64] { return p.StartOffset }),
		sum("log_end_offset", count, nil, func(p partition) facts.Fact[int64] { return p.EndOffset }),
		total("segments", count, func(t facts.Total) facts.Fact[int64] { return t.Segments }),
		total("size", bytes, func(t facts.Total) facts.Fact[int64] { return t.SizeBytes }),
		total("disk", bytes, func(t facts.Total) facts.Fact[int64] { return t.DiskBytes }),
		sum("overdue", bytes, askBacklog, func(p partition) facts.Fact[int64] { return p.OverdueBytes }),
		{"oldest_age", age, ofEither, nil, func(s *subject) reading {
			return s.age(facts.Sum(s.replicas).Oldest, reading{value: whole(0), known: true})
		}},
		{"newest_age", age, ofEither, nil, func(s *subject) reading { return s.age(facts.Sum(s.replicas).Newest, unlimited("")) }},
		{"dirty_ratio", fraction, ofEither, askBacklog, (*subject).dirtyRatio},
		{"daily_ingest", bytes, ofTopic, capacity.Ask, func(s *subject) reading { return number(s.plan().DailyIngest) }},
		bound("size_bound", func(n capacity.Need) capacity.Amount { return n.SizeBound }),
		bound("time_bound", func(n capacity.Need) capacity.Amount { return n.TimeBound }),
		bound("required", func(n capacity.Need) capacity.Amount { return n.Required }),
		bound("peak", func(n capacity.Need) capacity.Amount { return n.Peak }),
		{"free", freeSpace, ofDir, nil, (*subject).free},
		{"leftover", bytes, ofDir, nil, func(s *subject) reading { return number(s.dir.LeftoverBytes()) }},
		{"days_until_full", fraction, ofDir, capacity.Ask, (*subject).daysUntilFull},
		{"open_files", count, ofNode, capacity.Ask, func(s *subject) reading { return number(s.node().OpenFiles) }},
		{"memory_maps", count, ofNode, capacity.Ask, func(s *subject) reading { return number(s.node().MemoryMaps) }},
	}
}

func askBacklog(r *facts.Request) { r.Backlog = true }

func topicConfig(key string) fact {
	return fact{key, configValue, ofTopic, func(r *facts.Request) { r.TopicKeys = append(r.TopicKeys, key) }, func(s *subject) reading {
		c, set := s.topic.Configs[key]
		return configReading(key, c, set && (!c.Assumed || !s.snapshot.TopicConfigsHidden))
	}}
}

func brokerConfig(key string) fact {
	return fact{key, configValue, ofNode, func(r *facts.Request) { r.BrokerKeys = append(r.BrokerKeys, key) }, func(s *subject) reading {
		c, set := s.snapshot.BrokerConfigs[key]
		return configReading(key, c, set)
	}}
}

func configReading(key string, c facts.Config, known bool) reading {
	r := reading{value: configAsValue(key, c.Value), known: known, shown: c.Value, assumed: c.Assumed}
	if human := config.Humanize(key, c.Value); human != "" {
		r.shown += " (" + human + ")"
	}
	return r
}

func (s *subject) topics() reading {
	return number(facts.Known(int64(len(s.snapshot.Topics))))
}

// partitions are the cluster's for a topic, if the metadata tells, and else those seen.
func (s *subject) partitions() reading {
	if s.topic != nil && s.topic.Partitions.Known {
		return number(s.topic.Partitions)
	}
	return number(facts.Known(facts.Sum(s.replicas).Partitions))
}

func (s *subject) sum(of func(*facts.Partition) facts.Fact[int64], oncePerPartition bool) reading {
	total := facts.Known[int64](0)
	for i := range s.replicas {
		if !oncePerPartition || i == 0 || s.replicas[i-1].TopicPartition != s.replicas[i].TopicPartition {
			total = facts.Add(total, of(&s.replicas[i]))
		}
	}
	return number(total)
}

func (s *subject) age(timestamp facts.Fact[int64], ifEmpty reading) reading {
	if slices.ContainsFunc(s.replicas, func(p facts.Partition) bool { return !p.IsEmpty() && !p.Oldest.Known }) {
		return reading{}
	}
	if !timestamp.Known {
		ifEmpty.shown = "no records"
		return ifEmpty
	}
	// A stamp in the wrong unit would pass for fresh for ever.
	if timestamp.Value > s.snapshot.Time.AddDate(1, 0, 0).UnixMilli() {
		return reading{}
	}
	return number(facts.Known(s.snapshot.Time.UnixMilli() - timestamp.Value))
}

// dirtyRatio is the highest of the compacted partitions.
func (s *subject) dirtyRatio() reading {
	var highest float64
	for i := range s.replicas {
		p := &s.replicas[i]
		if !p.DirtyRatio.Known && s.snapshot.Topic(p.Topic).Has("compact") {
			return reading{}
		}
		highest = max(highest, p.DirtyRatio.Value)
	}
	return float(highest)
}

func float(f float64) reading {
	return reading{value: value{number: new(big.Rat).SetFloat64(f)}, known: true, shown: strconv.FormatFloat(f, 'f', 2, 64)}
}

func (s *subject) plan() *capacity.TopicPlan {
	if survey := s.survey(); survey != nil {
		return survey.Topic(s.topic.Name)
	}
	return &capacity.TopicPlan{Unbounded: capacity.Unmeasured}
}

func (s *subject) node() *capacity.NodeNeed {
	if survey := s.survey(); survey != nil && survey.Node != nil {
		return survey.Node
	}
	return &capacity.NodeNeed{}
}

func (s *subject) bound(of func(capacity.Need) capacity.Amount) reading {
	survey := s.survey()
	if survey == nil {
		return reading{}
	}
	need, unmeasured := survey.Need, false
	if s.topic != nil {
		plan := s.plan()
		// With an ingest, would this bound exist?
		byTime := capacity.Need{TimeBound: facts.Known[int64](0), Required: facts.Known[int64](0), Peak: facts.Known[int64](0)}
		need, unmeasured = plan.Need, plan.RetentionMs >= 0 && !plan.DailyIngest.Known && of(byTime).Known
	}
	if amount := of(need); amount.Known || unmeasured {
		return number(amount)
	}
	return unlimited("unbounded")
}

func (s *subject) free() reading {
	r := number(s.dir.FreeBytes)
	r.shown = units.FormatSize(s.dir.FreeBytes.Value) + " (" + freespace.Share(s.dir.FreeBytes.Value, s.dir.TotalBytes.Value) + ")"
	return r
}

func (s *subject) daysUntilFull() reading {
	survey := s.survey()
	if survey == nil {
		return reading{}
	}
	for _, volume := range survey.Volumes {
		switch {
		case volume.Broker != s.dir.Broker || !slices.Contains(volume.Dirs, s.dir.Path):
		case volume.DaysUntilFull.Known:
			return float(volume.DaysUntilFull.Value)
		case volume.DailyGrowth.Known || s.dir.MetadataOnly:
			return unlimited("never")
		}
	}
	return reading{}
}

func (r reading) format(u unit) string {
	text := r.shown
	switch {
	case !r.known:
		return "unknown"
	case text != "" || r.number == nil:
	case u == bytes && r.number.Num().Int64() >= 1000:
		text = r.number.RatString() + " (" + units.FormatSize(r.number.Num().Int64()) + ")"
	case u == age:
		text = units.FormatMillis(r.number.Num().Int64())
	default:
		text = r.number.RatString()
	}
	if r.assumed {
		text += ", assumed"
	}
	return text
}
