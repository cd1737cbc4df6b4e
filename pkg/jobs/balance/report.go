package balance

import (
	"fmt"
	"slices"

	"kdir/pkg/core/change"
	"kdir/pkg/core/placement"
	"kdir/store"
)

// Report is the moves of a run, before or after they are made.
type Report struct {
	// Moves are between brokers or, in a balance of log dirs, between dirs.
	Moves []Move `json:"moves"`
	// DirMoves are those between the dirs of one broker, in a balance of brokers.
	DirMoves []Move         `json:"dir_moves"`
	Leaders  []LeaderChange `json:"leaders"`
	Bytes    int64          `json:"bytes"`
	// ThrottleRate is in bytes a second, and Seconds is the time at that rate. Without a throttle both are null.
	ThrottleRate *int64 `json:"throttle_bytes_per_second"`
	Seconds      *int64 `json:"estimated_seconds"`
	// Resumed and Cancelled count the partitions that an earlier run had in flight.
	Resumed   int           `json:"resumed"`
	Cancelled int           `json:"cancelled"`
	Brokers   []BrokerUsage `json:"brokers"`
	Even      bool          `json:"within_tolerance"`
	Again     bool          `json:"run_again"`
	Tiered    []string      `json:"tiered_topics"`
	Notes     []string      `json:"notes"`
	Skipped   change.Skips  `json:"skipped"`

	before      *placement.Cluster
	assignments []assignment
	tolerance   float64
	dirsOnly    bool
	levels      bool   // it is to even out, and not to drain or the like
	to          string // the one dir that takes all moves, if there is one
	whole       bool   // nothing has stopped it
}

func newReport(options Options) *Report { return &Report{tolerance: options.Tolerance, whole: true} }

// Move is one replica's. A higher replication factor has moves from no broker, and a lower one to none.
type Move struct {
	store.TopicPartition
	FromBroker *int32 `json:"from_broker"`
	ToBroker   *int32 `json:"to_broker"`
	FromDir    string `json:"from_dir"`
	ToDir      string `json:"to_dir"`
	Bytes      int64  `json:"bytes"`
}

// LeaderChange gives a partition another leader.
type LeaderChange struct {
	store.TopicPartition
	From int32 `json:"from_broker"`
	To   int32 `json:"to_broker"`
}

// Usage is the bytes of the logs on a broker or in a dir.
type Usage struct {
	CapacityBytes int64 `json:"capacity_bytes"`
	BeforeBytes   int64 `json:"before_bytes"`
	AfterBytes    int64 `json:"after_bytes"`
}

// BrokerUsage is a broker before and after. Its leaders are the preferred ones.
type BrokerUsage struct {
	ID   int32  `json:"id"`
	Rack string `json:"rack,omitempty"`
	Usage
	BeforeLeaders int        `json:"before_leaders"`
	AfterLeaders  int        `json:"after_leaders"`
	AfterReplicas int        `json:"after_replicas"`
	Dirs          []DirUsage `json:"dirs"`
}

// DirUsage is a log dir before and after.
type DirUsage struct {
	Path string `json:"path"`
	Usage
	AfterReplicas int `json:"after_replicas"`
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Verdict fails if a partition was skipped.
func (r *Report) Verdict() error { return r.Skipped.Err() }

func (r *Report) addSteps(steps []*step) {
	for _, st := range steps {
		if st.To == nil && !r.dirsOnly {
			r.DirMoves = append(r.DirMoves, st.moves...)
		} else {
			r.Moves = append(r.Moves, st.moves...)
		}
		if st.To != nil && st.To[0] != st.From[0] {
			r.Leaders = append(r.Leaders, LeaderChange{st.TopicPartition, st.From[0], st.To[0]})
		}
	}
	r.Bytes += bytesOf(steps)
}

// outcome is the plan's report with only the steps that were done, and as yet without the layout after them.
func (r *Report) outcome(done []*step, skipped change.Skips) *Report {
	o := *r
	o.Moves, o.DirMoves, o.Leaders, o.Bytes, o.Brokers, o.Even, o.whole = nil, nil, nil, 0, nil, false, false
	o.Notes, o.Skipped = slices.Clone(r.Notes), skipped
	o.addSteps(done)
	return &o
}

// measure sets the usage of the wanted brokers.
func (r *Report) measure(after *placement.Cluster, wanted func(int32) bool) {
	was, now := r.before.Loads(), after.Loads()
	r.Brokers = nil
	for _, b := range r.before.Brokers {
		if !wanted(b.ID) {
			continue
		}
		usage, volumes := BrokerUsage{ID: b.ID, Rack: b.Rack}, map[uint64]bool{}
		// The dir without a path has the replicas of a broker or a disk that is down.
		for _, d := range append(slices.Clone(b.Dirs), placement.Dir{}) {
			place := placement.Place{Broker: b.ID, Dir: d.Path}
			usage.BeforeBytes, usage.AfterBytes = usage.BeforeBytes+was[place].Bytes, usage.AfterBytes+now[place].Bytes
			usage.BeforeLeaders += was[place].Leaders
			usage.AfterLeaders += now[place].Leaders
			usage.AfterReplicas += now[place].Replicas
			if d.Path == "" {
				continue
			}
			if !volumes[d.Volume] {
				usage.CapacityBytes, volumes[d.Volume] = usage.CapacityBytes+d.TotalBytes, true
			}
			sharers := slices.DeleteFunc(slices.Clone(b.Dirs), func(other placement.Dir) bool { return other.Volume != d.Volume })
			usage.Dirs = append(
				usage.Dirs,
				DirUsage{
					d.Path,
					Usage{d.TotalBytes / int64(len(sharers)), was[place].Bytes, now[place].Bytes},
					now[place].Replicas,
				},
			)
		}
		r.Brokers = append(r.Brokers, usage)
	}
}

// Changes implements change.Report.
func (r *Report) Changes() (changes []change.Change) {
	for _, m := range slices.Concat(r.Moves, r.DirMoves) {
		switch {
		case m.FromBroker == nil:
			changes = append(changes, m.change("add_replica"))
		case m.ToBroker == nil:
			changes = append(changes, m.change("remove_replica"))
		case *m.FromBroker == *m.ToBroker:
			changes = append(changes, m.change("move_partition"))
		default:
			changes = append(changes, m.change("move_replica"))
		}
	}
	for _, l := range r.Leaders {
		changes = append(changes, l.change())
	}
	return changes
}

func (m Move) change(action string) change.Change {
	return change.Change{Action: action, Topic: m.Topic, Partition: &m.Partition, Path: m.ToDir, Bytes: m.Bytes,
		Detail: fmt.Sprintf("from %s to %s", describePlace(m.FromBroker, m.FromDir), describePlace(m.ToBroker, m.ToDir))}
}

func (l LeaderChange) change() change.Change {
	return change.Change{
		Action:    "elect_leader",
		Topic:     l.Topic,
		Partition: &l.Partition,
		Detail:    fmt.Sprintf("from broker %d to broker %d", l.From, l.To),
	}
}
