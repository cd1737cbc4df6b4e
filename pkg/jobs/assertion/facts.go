package assertion

import (
	"cmp"
	"errors"
	"math/big"
	"slices"
	"strconv"

	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/freespace"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/capacity"
	"kdir/store/secret"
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
	ask  func(*view.Request)
	read func(*subject) reading
}

// readOn returns the fact's value. What is summed over replicas is unknown while any may be missing.
func (f fact) readOn(s *subject) reading {
	inMetadata := f.unit == configValue || f.name == "topics" || f.name == "replication_factor" ||
		f.name == "partitions" && s.topic != nil && s.topic.Partitions.Known
	if why := s.missing(); why != nil && f.scope != ofDir && !inMetadata {
		return reading{why: why}
	}
	if why := s.snapshot.TopicGaps.Err(); why != nil && s.topic == nil && f.spansTopics() {
		return reading{why: why}
	}
	return f.read(s)
}

// spansTopics reports whether a hidden topic could change the fact.
func (f fact) spansTopics() bool {
	return f.unit != configValue && !slices.Contains([]string{"free", "brokers_up", "brokers_down", "controllers_down"}, f.name)
}

// subject is the topic, dir or node that a rule is checked on.
type subject struct {
	name          string
	snapshot      *view.Snapshot
	replicas      []view.Replica
	topic         *view.TopicFacts
	dir           *view.Dir
	brokerConfigs map[string]view.Config
	survey        func() (*capacity.Survey, error)
}

// reading is a fact's value on one subject. The zero value is unknown.
type reading struct {
	value
	known   bool
	shown   string // if the unit's own format will not do
	assumed bool
	why     error // why it is unknown; may be nil
}

func number(f view.Fact[int64]) reading {
	return reading{value: whole(f.Value), known: f.Known, why: f.Reason}
}

func unlimited(shown string) reading {
	return reading{value: value{unlimited: true}, known: true, shown: shown}
}

func measuredFacts() []fact {
	total := func(name string, u unit, of func(view.Total) view.Fact[int64]) fact {
		return fact{name, u, ofEither, nil, func(s *subject) reading { return number(of(view.Sum(s.replicas))) }}
	}
	sum := func(name string, u unit, ask func(*view.Request), of func(*view.Replica) view.Fact[int64]) fact {
		return fact{name, u, ofEither, ask, func(s *subject) reading { return s.sum(of, u == count) }}
	}
	type partition = *view.Replica
	tiered := func(name string, u unit, ofTier func(*view.Tier) view.Fact[int64], otherwise func(partition) view.Fact[int64]) fact {
		of := func(p partition) view.Fact[int64] {
			if p.Tier == nil {
				return otherwise(p)
			}
			return ofTier(p.Tier)
		}
		// All replicas share one remote copy.
		return fact{name, u, ofEither, nil, func(s *subject) reading { return s.sum(of, true) }}
	}
	return append([]fact{
		{"topics", count, ofNode, nil, (*subject).topics},
		{"partitions", count, ofEither, nil, (*subject).partitions},
		{"replication_factor", count, ofTopic, nil, func(s *subject) reading { return number(s.topic.ReplicationFactor) }},
		sum("records", count, func(r *view.Request) { r.Records = true },
			func(p partition) view.Fact[int64] { return p.Records }),
		total("offsets", count, func(t view.Total) view.Fact[int64] { return t.Offsets }),
		sum("log_start_offset", count, nil, func(p partition) view.Fact[int64] { return p.StartOffset }),
		sum("log_end_offset", count, nil, func(p partition) view.Fact[int64] { return p.EndOffset }),
		total("segments", count, func(t view.Total) view.Fact[int64] { return t.Segments }),
		total("size", bytes, func(t view.Total) view.Fact[int64] { return t.SizeBytes }),
		total("disk", bytes, func(t view.Total) view.Fact[int64] { return t.DiskBytes }),
		tiered("remote_size", bytes, func(t *view.Tier) view.Fact[int64] { return t.RemoteBytes },
			func(partition) view.Fact[int64] { return view.Known[int64](0) }),
		tiered("upload_lag", bytes, func(t *view.Tier) view.Fact[int64] { return t.LagBytes },
			func(partition) view.Fact[int64] { return view.Known[int64](0) }),
		tiered("local_start_offset", count, func(t *view.Tier) view.Fact[int64] { return t.LocalStart },
			func(p partition) view.Fact[int64] { return p.StartOffset }),
		sum("overdue", bytes, askBacklog, func(p partition) view.Fact[int64] { return p.OverdueBytes }),
		{"oldest_age", age, ofEither, nil, func(s *subject) reading {
			return s.age(view.Sum(s.replicas).Oldest, reading{value: whole(0), known: true})
		}},
		{"newest_age", age, ofEither, nil, func(s *subject) reading { return s.age(view.Sum(s.replicas).Newest, unlimited("")) }},
		{"dirty_ratio", fraction, ofEither, askBacklog, (*subject).dirtyRatio},
		estimated("daily_ingest", bytes, ofTopic,
			func(v *capacity.Survey, s *subject) reading { return amount(v.Topic(s.topic.Name).DailyIngest) }),
		bound("size_bound", false, func(n capacity.Need) capacity.Amount { return n.SizeBound }),
		bound("time_bound", true, func(n capacity.Need) capacity.Amount { return n.TimeBound }),
		bound("required", true, func(n capacity.Need) capacity.Amount { return n.Required }),
		bound("peak", true, func(n capacity.Need) capacity.Amount { return n.Peak }),
		{"free", freeSpace, ofDir, nil, (*subject).free},
		{"leftover", bytes, ofDir, nil, func(s *subject) reading { return number(s.dir.LeftoverBytes()) }},
		estimated("days_until_full", fraction, ofDir, daysUntilFull),
		estimated("open_files", count, ofNode, func(v *capacity.Survey, _ *subject) reading {
			return amount(cmp.Or(v.Node, &capacity.NodeNeed{}).OpenFiles)
		}),
		estimated("memory_maps", count, ofNode, func(v *capacity.Survey, _ *subject) reading {
			return amount(cmp.Or(v.Node, &capacity.NodeNeed{}).MemoryMaps)
		}),
	}, healthFacts()...)
}

func askBacklog(r *view.Request) { r.Backlog = true }

func topicConfig(key string) fact {
	return fact{
		key,
		configValue,
		ofTopic,
		func(r *view.Request) { r.TopicKeys = append(r.TopicKeys, key) },
		func(s *subject) reading {
			c, set := s.topic.Configs[key]
			if c.Assumed && !s.snapshot.ConfigGaps.Whole() {
				return reading{why: cmp.Or(s.topic.Gaps.Err(), errors.New("it may be set where kdir has not looked"))}
			}
			return configReading(key, c, set)
		},
	}
}

func brokerConfig(key string) fact {
	return fact{
		key,
		configValue,
		ofNode,
		func(r *view.Request) { r.BrokerKeys, r.EachBroker = append(r.BrokerKeys, key), true },
		func(s *subject) reading {
			c, set := s.brokerConfigs[key]
			if c.Assumed && s.snapshot.ServerProperties == nil {
				return reading{why: errors.New("the broker did not show its configs")}
			}
			return configReading(key, c, set)
		},
	}
}

func configReading(key string, c view.Config, known bool) reading {
	r := reading{value: configAsValue(key, c.Value), known: known, shown: secret.HideInValue(c.Value), assumed: c.Assumed}
	if human := config.Humanize(key, c.Value); human != "" {
		r.shown += " (" + human + ")"
	}
	return r
}

func (s *subject) topics() reading {
	return number(view.Known(int64(len(s.snapshot.Topics))))
}

// partitions are the cluster's for a topic, if the metadata tells, and else those seen.
func (s *subject) partitions() reading {
	if s.topic != nil && s.topic.Partitions.Known {
		return number(s.topic.Partitions)
	}
	return number(view.Known(view.Sum(s.replicas).Partitions))
}

func (s *subject) sum(of func(*view.Replica) view.Fact[int64], oncePerPartition bool) reading {
	total := view.Known[int64](0)
	if oncePerPartition {
		for p := range view.OnePerPartition(s.replicas) {
			total = view.Add(total, of(p))
		}
		return number(total)
	}
	for i := range s.replicas {
		total = view.Add(total, of(&s.replicas[i]))
	}
	return number(total)
}

func (s *subject) age(timestamp view.Fact[int64], ifEmpty reading) reading {
	for p := range view.OnePerPartition(s.replicas) {
		if !p.IsEmpty() && !p.Oldest.Known {
			return reading{}
		}
	}
	if !timestamp.Known {
		ifEmpty.shown = "no records"
		return ifEmpty
	}
	// A stamp in the wrong unit would pass for fresh forever.
	if timestamp.Value > s.snapshot.Time.AddDate(1, 0, 0).UnixMilli() {
		return reading{}
	}
	return number(view.Known(s.snapshot.Time.UnixMilli() - timestamp.Value))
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

// missing says why some of the subject's replicas may be unknown.
func (s *subject) missing() error {
	if s.topic != nil {
		return s.topic.Gaps.Err()
	}
	for i := range s.snapshot.Topics {
		if why := s.snapshot.Topics[i].Gaps.Err(); why != nil {
			return why
		}
	}
	return nil
}

func (s *subject) free() reading {
	r := number(s.dir.FreeBytes)
	r.shown = units.FormatSize(
		s.dir.FreeBytes.Value,
	) + " (" + freespace.Share(s.dir.FreeBytes.Value, s.dir.TotalBytes.Value) + ")"
	return r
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
