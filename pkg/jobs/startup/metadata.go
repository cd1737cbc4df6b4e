package startup

import (
	"cmp"
	"errors"
	"slices"

	"kdir/store"
	"kdir/store/kraft"
)

const (
	metadataLogName = store.MetadataTopic + "-0"
	saveMetadata    = "First copy " + metadataLogName + " from every node that has one, brokers too, to a safe place: it may be the only record of the topics."
	orRecover       = " If most controllers are lost, run kdir metadata recover."
	// An empty log will not do: the broker may publish an old snapshot, and mark the topics made since as stray.
	restoreMetadata = "Do not start the node without this log, or on an empty one. " + saveMetadata +
		" If the other controllers have a leader, put a copy of the leader's here, all but its quorum-state. If they cannot have one, or there is no other, run kdir metadata recover."
)

// metadataDir returns the dir that the broker takes the metadata from, or nil.
func (s *survey) metadataDir() *store.Dir {
	if !s.node.IsKRaft() {
		return nil
	}
	return cmp.Or(s.node.ConfiguredMetadataDir(), s.metadataHolder())
}

func (s *survey) metadataHolder() *store.Dir {
	for _, d := range s.dirs {
		if d.MetadataLog() != nil {
			return d
		}
	}
	return nil
}

func (s *survey) checkMetadata() {
	if !s.node.IsKRaft() {
		if s.underZooKeeper() {
			s.note("Topic ids and assignments were not checked: they are in ZooKeeper.")
		}
		return
	}
	home := s.metadataDir()
	for _, d := range s.dirs {
		if d.MetadataLog() != nil && d != home {
			s.addAt(d, &Finding{
				Kind:   MisplacedMetadata,
				Effect: BlocksStart,
				Path:   d.MetadataLog().Path,
				Detail: "the metadata log belongs in " + home.Path + " alone",
				Advice: "Without metadata.log.dir, that is the first of log.dirs. Restore the order of log.dirs, or set metadata.log.dir to the dir with the log in use and move any other out of the log dirs. Delete none.",
			})
		}
	}
	holder := s.metadataHolder()
	at := slices.IndexFunc(s.logs, func(l *listing) bool { return l.Dir == holder && l.Partition == holder.MetadataLog() })
	switch {
	case at < 0:
		s.checkAbsentMetadata(home)
	case s.logs[at].log != nil:
		s.replayMetadata(s.logs[at])
	}
	switch {
	case s.metadata != nil && s.metadata.MetadataVersion() > kraft.LevelLatest:
		s.unknown("The metadata is from a newer Kafka than this kdir knows.")
	case s.metadata != nil && s.metadata.Refusal() != nil && s.metadata.StopsOnlyControllers() && s.brokerOnly():
		s.addAt(holder, &Finding{
			Kind:   DamagedMetadata,
			Effect: Warning,
			Path:   s.metadata.Log.Path,
			Detail: describe(
				s.metadata.Refusal(),
			) + "; a broker logs that and passes over the record, but a controller stops on it",
			Advice: "Check each controller with kdir log-dirs check before you restart it.",
		})
	case s.metadata != nil && s.metadata.Refusal() != nil && at >= 0:
		s.addIn(s.logs[at], s.damagedMetadata(s.logs[at], s.metadata.Refusal()))
	case home == nil && len(s.node.Partitions()) > 0:
		s.unknown(
			"The metadata log was not checked, nor topic ids and assignments: pass --server-properties, or its dir with --log-dir.",
		)
	case s.metadata == nil && len(s.node.Partitions()) > 0:
		s.note("Topic ids and assignments were not checked: that needs the metadata.")
	case s.metadata != nil && len(s.metadata.Brokers) == 0 && s.property("process.roles") == "controller":
		s.addAt(
			home,
			&Finding{
				Kind:   MissingMetadata,
				Effect: Warning,
				Path:   s.metadata.Log.Path,
				Detail: "this controller knows no broker",
				Advice: "That is right for a new cluster. If it replaces a lost controller, start it only while the others have a leader. " + saveMetadata + orRecover,
			},
		)
	}
}

func (s *survey) checkAbsentMetadata(home *store.Dir) {
	if home == nil || home.Err != nil || !slices.ContainsFunc(s.logs, func(l *listing) bool { return l.Role != store.Deleting }) {
		return
	}
	f := &Finding{Kind: MissingMetadata, Effect: LosesRecords, Path: home.Path, Advice: restoreMetadata,
		Detail: "it has no " + metadataLogName + ", so the broker may rename every partition to -stray"}
	if home.FormattedUnderZooKeeper() {
		f.Detail = "a ZooKeeper broker formatted it, and server.properties is for KRaft; " + f.Detail
		f.Advice = "If the cluster was never migrated, put the ZooKeeper settings back and migrate it with Kafka 3.9. If it was, the log is lost. " + f.Advice
	}
	s.addAt(home, f)
}

func (s *survey) replayMetadata(l *listing) {
	var err error
	s.metadata, err = s.node.Metadata()
	if err == nil || store.IsMetadataAbsent(err) {
		return
	}
	var bad []*store.File
	var findings []*Finding
	for damage := damageIn(err); damage != nil; damage = damageIn(err) {
		at := slices.IndexFunc(l.log.Files,
			func(f *store.File) bool { return f.Kind == store.MetadataSnapshot && f.Path() == damage.Path })
		if at < 0 || slices.Contains(bad, l.log.Files[at]) {
			break
		}
		bad = append(bad, l.log.Files[at])
		findings = append(
			findings,
			&Finding{
				Kind:   DamagedSnapshot,
				Effect: BlocksStart,
				Path:   damage.Path,
				Detail: damage.Detail,
				Advice: restoreMetadata,
			},
		)
		s.metadata, err = s.node.MetadataWithout(l.log, bad)
	}
	for _, f := range findings {
		if err == nil {
			f.fix = &fix{
				stage:  tidyNames,
				action: "set_aside",
				does:   "set it aside as " + store.AsideSuffix + ", since the older files hold all that it did",
				run:    quick(func(w *store.Writer) error { return w.SetAside(f.Path) }),
			}
		}
	}
	if len(findings) == 0 {
		findings = append(findings, s.damagedMetadata(l, err))
	}
	s.addIn(l, findings...)
}

// damagedMetadata is for a log that does not replay. If the broker would cut it first, checkRecovery reports that.
func (s *survey) damagedMetadata(l *listing, err error) *Finding {
	if isIOError(err) {
		return s.unreadable(l.Path, err)
	}
	if _, cut := l.log.Recovery(); cut != nil && !s.running {
		return nil
	}
	return &Finding{Kind: DamagedMetadata, Effect: BlocksStart, Path: l.Path, Detail: describe(err), Advice: restoreMetadata}
}

func damageIn(err error) *store.DamageError {
	damage, _ := errors.AsType[*store.DamageError](err)
	return damage
}

// standalone is store.Node.Standalone for the node as the repair will leave it.
func (s *survey) standalone() bool {
	return s.metadata != nil && s.knowsSelf && s.metadata.OnlyMember(s.self.NodeID)
}

func (s *survey) checkQuorumState(l *listing) *Finding {
	err := l.log.CheckQuorumState()
	damage := damageIn(err)
	switch {
	case err == nil:
		return nil
	case damage == nil:
		return s.unreadable(l.Path, err)
	}
	f := &Finding{
		Kind:   MalformedQuorumState,
		Effect: BlocksStart,
		Path:   damage.Path,
		Detail: damage.Detail,
		Advice: "It holds this node's last vote, and without it the node could vote twice. Move it away only while the other controllers have a leader. For a node that is a whole cluster, pass --server-properties.",
	}
	if s.standalone() {
		f.fix = &fix{
			stage:  restorePartitionFiles,
			action: "write_quorum_state",
			does:   "write it anew, as no other voter depends on it",
			run:    quick(func(w *store.Writer) error { return w.ResetQuorumState(s.metadata) }),
		}
	}
	return f
}
