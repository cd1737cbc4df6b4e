package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Options are the user's decisions.
type Options struct {
	// From are the paths of the survivors. The target is one too, if it holds anything.
	From               []string
	InitialControllers string
	// LostBrokers will never return with their data.
	LostBrokers []int32
	// TopicIDs win over other topics of the same name.
	TopicIDs []kraft.UUID
	// Partitions are the counts of topics whose last partitions have no copy.
	Partitions map[string]int32
	// MetadataVersion is the level for a cluster of which no metadata is left, or 0.
	MetadataVersion int32
	Now             time.Time
}

// Plan is a recovery: the snapshot for one new controller, and what the brokers' partition directories need.
type Plan struct {
	ClusterID string      `json:"cluster_id"`
	NodeID    int32       `json:"node_id"`
	Copies    []Candidate `json:"copies"`
	// Rebuilt means that no metadata was left, so the partitions alone decide.
	Rebuilt     bool         `json:"rebuilt"`
	Quorum      string       `json:"quorum"`
	Voters      []Voter      `json:"voters"`
	Snapshot    *Snapshot    `json:"snapshot"` // nil on a node that is only a broker
	Corrections []Correction `json:"corrections"`
	Directories []Fix        `json:"directories"`
	// WithoutConfigs are topics that keep all their data until they are given configs again.
	WithoutConfigs []string               `json:"topics_without_configs"`
	Empty          []store.TopicPartition `json:"partitions_without_copy"`
	LeftOut        []LeftOut              `json:"left_out"`
	Unseen         []int32                `json:"brokers_not_seen"`
	SetAside       []string               `json:"set_aside"`
	// Unreadable are the offsets of the metadata log that damage has taken from every survivor.
	Unreadable []change.Offsets `json:"unreadable_offsets"`
	Notes      []string         `json:"warnings"`
	Steps      []Step           `json:"steps"`

	options      Options
	target       *store.Node
	home         *store.Dir // the target's dir for the metadata
	own          *Survivor  // the target
	survivors    []*Survivor
	brokers      []*Survivor // the inventories that count
	lostBackups  []*Survivor // backups of lost brokers, whose inventories are ignored
	allDirsGiven map[int32]bool
	best         *Copy
	state        *kraft.State

	placed              []placed
	added               map[string]bool
	electedWhileRunning map[int32]bool
	highestProducer     int64
	unreadable          failure.List
	identities          []identity
	seed                store.Seed
	// inPlace means that the target has the seed and nothing else.
	inPlace bool
}

// Snapshot is the file that every new controller starts from.
type Snapshot struct {
	store.LogPoint
	Path       string `json:"path"`
	SHA256     string `json:"sha256"`
	Bytes      int64  `json:"size_bytes"`
	Topics     int    `json:"topics"`
	Partitions int    `json:"partitions"`
	kraft.Access
}

// Correction is one way in which the snapshot differs from the best copy.
type Correction struct {
	Action    string `json:"action"`
	Topic     string `json:"topic"`
	Partition *int32 `json:"partition"`
	Detail    string `json:"detail"`
}

// LeftOut is a directory with records that the cluster will not serve. Its broker keeps it as a stray.
type LeftOut struct {
	Broker  int32      `json:"broker"`
	Path    string     `json:"path"`
	TopicID kraft.UUID `json:"topic_id"`
	Bytes   int64      `json:"size_bytes"`
	Reason  string     `json:"reason"`
}

// NewPlan decides a recovery for the target, which was opened with KeepUnreadable, as its dirs may be missing.
func NewPlan(ctx context.Context, target *store.Node, opened store.Options, options Options) (*Plan, error) {
	p := &Plan{
		options:             options,
		target:              target,
		added:               map[string]bool{},
		electedWhileRunning: map[int32]bool{},
		highestProducer:     record.NoProducer,
	}
	if err := p.checkTarget(); err != nil {
		return nil, err
	}
	if err := p.gather(ctx, opened); err != nil {
		return nil, err
	}
	if err := p.chooseCopy(); err != nil {
		return nil, err
	}
	byName, err := p.groupByTopic()
	if err != nil {
		return nil, err
	}
	if p.Rebuilt && len(byName) == 0 {
		return nil, errors.New("there is nothing to recover from: no survivor has metadata or a partition; name them with --from")
	}
	if err := p.correctTopics(byName); err != nil {
		return nil, err
	}
	if !p.onlyBroker() {
		if err := p.planController(); err != nil {
			return nil, err
		}
	}
	p.Steps = p.steps()
	return p, p.checkFixable()
}

func (p *Plan) onlyBroker() bool { return !hasRole(p.target, "controller") }

func (p *Plan) checkTarget() error {
	var set bool
	switch p.NodeID, set = p.target.ConfiguredID(); {
	case p.target.ServerProperties == nil:
		return failure.Invalid("name the new controller with --server-properties FILE, and the survivors with --from")
	case setting(p.target, keyRoles) == "":
		return fmt.Errorf("%s sets no process.roles, so it is not for a KRaft node; pass the new controller's file",
			p.target.Static.Path)
	case !set:
		return failure.Invalid("%s sets no node.id", p.target.Static.Path)
	}
	if p.home = p.target.ConfiguredMetadataDir(); p.home == nil {
		return failure.Invalid("the dir in which %s puts the metadata is not among those given; leave out --log-dir",
			p.target.Static.Path)
	}
	hasPartitions := slices.ContainsFunc(p.target.Dirs, func(d *store.Dir) bool { return len(d.LoadedLogs()) > 0 })
	for _, d := range p.target.Dirs {
		switch {
		case d.Err != nil && !d.Unformatted():
			return d.Err
		case d.Unformatted() && hasPartitions && d.InLogDirs():
			return fmt.Errorf(
				"%s is missing or empty, while the node's other dirs have partitions; mount its disk, or if that is lost, take it out of log.dirs",
				d.Path,
			)
		case d.MetadataLog() != nil && d != p.home:
			return fmt.Errorf(
				"%s holds a metadata log, but the node will look for it in %s; set metadata.log.dir, or move that log out and pass it with --from",
				d.Path,
				p.home.Path,
			)
		}
	}
	return nil
}

// gather reads the survivors, and checks that they are of one cluster.
func (p *Plan) gather(ctx context.Context, opened store.Options) (err error) {
	if p.own, err = Survey(ctx, p.target, opened, p.options.Now); err != nil {
		return err
	}
	if p.own.NodeID != noNode && p.own.NodeID != p.NodeID {
		return fmt.Errorf(
			"%s is for node %d, but its dirs belong to node %d; give the new controller an empty dir, and pass the old one with --from",
			p.target.Static.Path,
			p.NodeID,
			p.own.NodeID,
		)
	}
	p.own.NodeID, p.own.Unmounted = p.NodeID, nil // checkTarget has shown that none had partitions
	if len(p.own.Dirs) > 0 || hasRole(p.target, "broker") {
		p.survivors = []*Survivor{p.own}
	}
	for _, path := range p.options.From {
		if store.SamePath(path, p.target.Static.Path) || p.target.DirAt(path) != nil {
			continue
		}
		s, err := Open(ctx, path, store.Options{Limits: opened.Limits, FS: opened.FS}, p.options.Now)
		if err != nil {
			return fmt.Errorf("--from: %w", err)
		}
		if !slices.ContainsFunc(p.survivors, s.within) {
			p.survivors = append(p.survivors, s)
		}
	}
	var first *Survivor
	for _, s := range p.survivors {
		if err := s.checkKnown(); err != nil {
			return err
		}
		switch {
		case s.ClusterID == "":
		case first == nil:
			first, p.ClusterID = s, s.ClusterID
		case s.ClusterID != p.ClusterID:
			return fmt.Errorf(
				"%s belongs to cluster %s, but %s to cluster %s; a recovery keeps the old cluster id, and the new controller needs no formatting",
				first.source,
				first.ClusterID,
				s.source,
				s.ClusterID,
			)
		}
	}
	if first == nil {
		return errors.New(
			"no survivor has a meta.properties with the cluster id; name a broker's server.properties, log dir or backup with --from",
		)
	}
	return nil
}

// within reports whether the survivor's dirs were given before, under another name.
func (s *Survivor) within(other *Survivor) bool {
	return !s.isBackup() && !other.isBackup() && !slices.ContainsFunc(s.Dirs, func(d Dir) bool {
		return !slices.ContainsFunc(other.Dirs, func(o Dir) bool { return store.SamePath(d.Path, o.Path) })
	})
}

func (p *Plan) chooseCopy() error {
	p.Copies, p.best = rank(
		slices.DeleteFunc(slices.Clone(p.survivors), func(s *Survivor) bool { return s == p.own && len(s.Dirs) == 0 }),
	)
	if p.Rebuilt = p.best == nil; p.Rebuilt {
		p.best = &Copy{state: kraft.NewState()}
		p.best.state.Features[kraft.FeatureMetadataVersion] = int16(cmp.Or(p.options.MetadataVersion, int32(kraft.Level39)))
		if slices.ContainsFunc(p.survivors, func(s *Survivor) bool { return s.FlexibleTransactions }) {
			p.best.state.Features["transaction.version"] = 2 // at 0 the coordinator cannot write their state again
		}
	}
	p.state = p.best.state
	p.applyTail()
	switch level := p.options.MetadataVersion; {
	case p.state.MetadataVersion() > kraft.LevelLatest:
		return fmt.Errorf(
			"the cluster has metadata.version level %d, and this kdir knows the levels up to %d; use a newer kdir",
			p.state.MetadataVersion(),
			kraft.LevelLatest,
		)
	case level > int32(kraft.LevelLatest):
		return failure.Invalid("--metadata-version: this kdir knows the levels up to %d", kraft.LevelLatest)
	case level != 0 && level != int32(p.state.MetadataVersion()):
		return failure.Invalid("--metadata-version applies only if no metadata is left, and the best copy has level %d",
			p.state.MetadataVersion())
	case p.onlyBroker() && !p.best.isSeed():
		return fmt.Errorf(
			"node %d is only a broker; pass the new controller's file as --server-properties, and this one with --from",
			p.NodeID,
		)
	case p.state.Migration == kraft.MigrationPending || p.state.Migration == kraft.MigrationDualWrite:
		return errors.New(
			"the cluster is in the middle of a migration, so ZooKeeper still has its metadata; roll the migration back instead",
		)
	}
	return nil
}

// findUnseen lists the brokers that have replicas, and of which some log dir was not given.
func (p *Plan) findUnseen() error {
	known := map[int32]bool{}
	for _, at := range p.placed {
		for _, id := range at.state.Replicas {
			known[id] = true
		}
	}
	for id := range p.state.Brokers {
		known[id] = true
	}
	for _, id := range p.options.LostBrokers {
		if !known[id] && !p.Rebuilt {
			return failure.Invalid("--lost-broker: the metadata knows no broker %d", id)
		}
	}
	for id := range known {
		if p.mayHaveCopy(id) {
			p.Unseen = append(p.Unseen, id)
		}
	}
	slices.Sort(p.Unseen)
	return nil
}

func (p *Plan) warn(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *Plan) leaveOut(h held, reason string) {
	if h.Bytes > 0 {
		p.LeftOut = append(p.LeftOut, LeftOut{h.broker(), h.path(), h.TopicID, h.Bytes, reason})
	}
}
