package metadata

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/kraft"
)

// What a partition directory can need before its broker starts.
const (
	reinstate    = "reinstate_stray"
	writeTopicID = "write_topic_id"
	markUnclean  = "remove_clean_stop"
)

// Fix is one change to a broker's partition directory.
type Fix struct {
	Action string `json:"action"`
	Broker int32  `json:"broker"`
	Path   string `json:"path"`
	// Elsewhere means that the broker came from a backup, so the fix is left for a run on its host.
	Elsewhere bool `json:"elsewhere"`

	of held
	id kraft.UUID
}

func (p *Plan) prepare(h held, id kraft.UUID) {
	add := func(action string) {
		p.Directories = append(p.Directories, Fix{action, h.broker(), h.path(), h.node.isBackup(), h, id})
	}
	if h.TopicID.IsZero() {
		add(writeTopicID)
	}
	if h.Role == store.Stray {
		add(reinstate)
	} else if h.Unsealed {
		add(markUnclean)
	}
}

// checkFixable refuses to change the directories of a running broker. The lock already covers the target itself.
func (p *Plan) checkFixable() error {
	for _, f := range p.Directories {
		if s := f.of.node; s.Running && !f.Elsewhere && s != p.own {
			return fmt.Errorf("%w: broker %d is running, and %s must be changed before it starts again; stop it first",
				store.ErrInUse, f.Broker, f.Path)
		}
	}
	return nil
}

// identity is a meta.properties to write.
type identity struct {
	dir *store.Dir
	id  kraft.UUID
}

// planIdentities keeps every directory id that it can, since the metadata places partitions by them.
func (p *Plan) planIdentities() error {
	self, _ := voterIn(p.Voters, p.NodeID)
	for _, d := range p.target.Dirs {
		has, wants := d.ID(), kraft.UUID{}
		if d == p.home {
			wants = self.DirectoryID
		}
		switch {
		case wants.IsZero() && !d.HasIdentity():
			p.identities = append(p.identities, identity{d, kraft.NewUUID()})
		case wants.IsZero() || wants == has:
		case !has.IsZero() && len(d.LoadedLogs()) > 0:
			return fmt.Errorf("%s has partitions under the directory id %s, but the new quorum has %s for node %d; "+
				"give --initial-controllers %d@%s:%s for it on every controller", d.Path, has, wants, p.NodeID, p.NodeID, self.address(), has)
		default:
			p.identities = append(p.identities, identity{d, wants})
		}
	}
	return nil
}

// Outcome is a plan, and how much of it was done.
type Outcome struct {
	*Plan
	done     []change.Change
	finished bool
}

// Changes implements change.Report.
func (o *Outcome) Changes() []change.Change { return o.done }

// Changes implements change.Report.
func (p *Plan) Changes() (changes []change.Change) {
	for _, w := range p.writes() {
		changes = append(changes, w.Change)
	}
	return changes
}

// write is one step of Apply, on one node.
type write struct {
	change.Change
	node *Survivor
	run  func(*store.Writer) error
}

// writes puts the brokers' directories first, and meta.properties last: without that file a new controller does not start.
func (p *Plan) writes() (writes []write) {
	for _, f := range p.Directories {
		if !f.Elsewhere {
			writes = append(
				writes,
				write{
					change.Change{Action: f.Action, Topic: f.of.Topic, Partition: &f.of.Partition, Path: f.Path},
					f.of.node,
					f.run,
				},
			)
		}
	}
	if s := p.Snapshot; s != nil && !p.inPlace {
		writes = append(
			writes,
			write{
				change.Change{Action: "write_metadata_snapshot", Path: s.Path, Bytes: s.Bytes, Detail: "sha256 " + s.SHA256},
				p.own,
				func(w *store.Writer) error { return w.PutSeed(p.home, p.seed) },
			},
		)
	}
	for _, i := range p.identities {
		writes = append(
			writes,
			write{
				change.Change{
					Action: "write_meta_properties",
					Path:   i.dir.IdentityPath(),
					Detail: "directory.id " + i.id.String(),
				},
				p.own,
				func(w *store.Writer) error {
					return w.PutIdentity(i.dir, store.Identity{NodeID: p.NodeID, ClusterID: p.ClusterID, DirectoryID: i.id})
				},
			},
		)
	}
	return writes
}

func (f Fix) run(w *store.Writer) error {
	partition, err := w.DirAt(f.of.dir.Path).PartitionNamed(f.of.Name)
	if err != nil {
		return err
	}
	switch f.Action {
	case reinstate:
		return w.Reinstate(partition)
	case markUnclean:
		return w.MarkUnclean(partition.Dir)
	}
	log, err := partition.Log()
	if err != nil {
		return err
	}
	return w.SetTopicID(log, f.id)
}

// Apply implements change.Plan. The target must be the node of the writer, locked since before the plan.
func (p *Plan) Apply(ctx context.Context, env change.Env) (_ change.Report, err error) {
	writes, writers := p.writes(), map[*Survivor]*store.Writer{p.own: env.Writer}
	for _, step := range writes {
		if writers[step.node] != nil {
			continue
		}
		w, lockErr := step.node.lock(ctx)
		if lockErr != nil {
			return nil, lockErr
		}
		defer func() { err = errors.Join(err, w.Close()) }()
		writers[step.node] = w
	}
	outcome := &Outcome{Plan: p}
	for _, step := range writes {
		if err := ctx.Err(); err != nil {
			return outcome, err
		}
		if err := step.run(writers[step.node]); err != nil {
			return outcome, err
		}
		outcome.done = append(outcome.done, step.Change)
	}
	outcome.finished = true
	return outcome, nil
}

// lock fails if the survivor's partitions are no longer as they were planned for.
func (s *Survivor) lock(ctx context.Context) (*store.Writer, error) {
	w, err := store.Lock(*s.options)
	if err != nil {
		return nil, err
	}
	if slices.EqualFunc(s.Dirs, inventory(ctx, w.Node), func(a, b Dir) bool { return slices.Equal(a.Replicas, b.Replicas) }) {
		return w, nil
	}
	return nil, errors.Join(
		ctx.Err(),
		fmt.Errorf("%w: %s has changed since it was read; stop the broker and run this again", store.ErrInUse, s.source),
		w.Close(),
	)
}
