package startup

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/kraft"
)

// holdsTopic reports whether the listing is a current partition, and not the metadata log or a leftover.
func (l *listing) holdsTopic() bool { return l.Role == store.Current && l.Topic != store.MetadataTopic }

func (s *survey) knowsAssignments() bool { return s.metadata != nil && s.knowsSelf }

// checkPlacement asks of every directory whether it is what, and where, the metadata expects.
func (s *survey) checkPlacement() {
	logs := slices.DeleteFunc(slices.Clone(s.logs), func(l *listing) bool { return l.log == nil })
	copies := map[store.TopicPartition][]*listing{}
	for i, f := range store.Each(logs, s.checkTopicID) {
		l := logs[i]
		s.addIn(l, f)
		l.unserved = f != nil && f.deletable
		switch {
		case l.unserved, s.running:
		case l.holdsTopic():
			copies[l.TopicPartition] = append(copies[l.TopicPartition], l)
		case l.Role == store.Future:
			s.addIn(l, s.unfinishedMove(l))
		case l.Topic == store.StagingTopic:
			s.addIn(l, s.unfinishedRestore(l))
		}
	}
	for _, twins := range copies {
		if len(twins) > 1 {
			s.checkTwins(twins)
		}
	}
	if s.knowsAssignments() && !s.running {
		s.checkMissing()
	}
}

func (s *survey) checkTopicID(l *listing) *Finding {
	id, err := l.TopicID()
	f := &Finding{Kind: MalformedTopicID, Effect: FailsDir, Path: l.TopicIDPath()}
	switch {
	case store.IsDamage(err):
		f.Detail = describe(err)
	case err != nil:
		return s.unreadable(l.TopicIDPath(), err)
	case id.IsZero() && l.log.HasTopicIDFile() && !s.running: // a broker makes the file before it fills it
		f.Effect, f.Detail = BlocksStart, "it is empty"
	case l.Role == store.Stray:
		return s.stray(l, Warning, "the broker has marked it as stray, and keeps it forever")
	case l.Role == store.Deleting || l.Topic == store.MetadataTopic || !s.knowsAssignments():
		return nil
	case s.running:
		return nil // its directories lag behind its metadata
	case !id.IsZero():
		return s.checkAssigned(l, id)
	case s.idByName(l).IsZero():
		return s.wouldStray(l, "it has no topic id, and the metadata has no place for it")
	default:
		f.Kind = MissingTopicID
		f.Effect = lossOf(l)
		f.Detail = "it is missing, so the broker would rename the partition to -stray and serve an empty one"
	}
	return s.withTopicID(l, f)
}

// withTopicID gives a finding the fix of a new partition.metadata, or of none where the broker can do without.
func (s *survey) withTopicID(l *listing, f *Finding) *Finding {
	id := s.idByName(l)
	f.fix = &fix{stage: restorePartitionFiles, action: "write_topic_id", does: fmt.Sprintf("write the topic's id, %s", id),
		run: quick(func(w *store.Writer) error { return w.SetTopicID(l.log, id) })}
	switch {
	case !id.IsZero():
	case l.holdsTopic() && s.self.KRaft && !s.knowsAssignments():
		f.fix, f.Advice = nil, "The topic's id is in the metadata, so give its dir and fix what is wrong with it first."
	case l.holdsTopic() && s.self.KRaft:
		f.fix, f.deletable = nil, true
		f.Advice = "The metadata has no place for this directory. Move it out of the log dir and keep it: it may be the only copy of its records."
	default:
		f.fix.action, f.fix.does = "remove_topic_id", "remove it, as the broker does without"
	}
	return f
}

// idByName returns the id that the directory's name stands for, or zero. A
// directory with the same name and an id of its own has the better claim.
func (s *survey) idByName(l *listing) kraft.UUID {
	if l.Topic == store.MetadataTopic {
		return kraft.MetadataTopicID
	}
	if !l.holdsTopic() || !s.knowsAssignments() || s.node.Duplicate(l.Partition) != nil {
		return kraft.UUID{}
	}
	if topic := s.metadata.Topics[l.Topic]; s.replicaOf(topic, l.Partition.Partition) != nil {
		return topic.ID
	}
	return kraft.UUID{}
}

func (s *survey) checkAssigned(l *listing, id kraft.UUID) *Finding {
	switch topic, sameName := s.metadata.TopicByID(id), s.metadata.Topics[l.Topic]; {
	case topic == nil && sameName != nil:
		return s.wouldStray(l, fmt.Sprintf("its topic id is %s, but the topic of that name has %s", id, sameName.ID))
	case topic == nil:
		return s.wouldStray(l, fmt.Sprintf("the metadata has no topic with its id %s", id))
	case s.replicaOf(topic, l.Partition.Partition) == nil:
		return s.wouldStray(l, fmt.Sprintf("the metadata does not give this partition to node %d", s.self.NodeID))
	case topic.Name != l.Topic:
		return s.stray(l, Warning,
			fmt.Sprintf("it has the id of the topic %s, so it is a copy that the broker loads and never serves", topic.Name))
	}
	return nil
}

func lossOf(l *listing) Effect {
	if l.log.Size() == 0 {
		return Warning
	}
	return LosesRecords
}

func (s *survey) wouldStray(l *listing, why string) *Finding {
	if !s.standalone() {
		why += " (by this node's copy of the metadata, which may be behind)"
	}
	return s.stray(l, lossOf(l), why+", so the broker would rename it to -stray")
}

// stray advises a deletion only where the metadata shows that no wanted record goes with it.
// A topic that it merely does not know may be one whose metadata was lost.
func (s *survey) stray(l *listing, effect Effect, detail string) *Finding {
	f := &Finding{
		Kind:      Stray,
		Effect:    effect,
		Path:      l.Path,
		Detail:    detail,
		deletable: true,
		Advice:    "Keep it: it may be the only copy of its records. If the topic was never deleted, the metadata is lost or old, so start no node. " + saveMetadata + orRecover,
	}
	offer := func(why string) {
		f.Advice = fmt.Sprintf("%s Deleting it frees %s on disk.", why, units.FormatSize(l.log.DiskBytes()))
		f.Command = s.command("log-dirs", "repair", "--delete-stray", l.Path)
	}
	id, _ := l.TopicID() // zero is no topic's
	var expected *kraft.Partition
	if s.knowsAssignments() && s.metadata.Topics[l.Topic] != nil && (id.IsZero() || id == s.metadata.Topics[l.Topic].ID) {
		expected = s.metadata.Partition(l.TopicPartition)
	}
	switch {
	case s.metadata != nil && s.metadata.WasRemoved(id):
		offer("Its topic was deleted.")
	case expected == nil && s.metadata != nil && !s.knowsUserTopic():
		f.Effect = LosesRecords // as after a controller was formatted again
	case expected == nil: // even an empty one may be all that is left of a topic's id and offsets
	case l.log.Size() == 0:
		offer("It holds no record.")
	case slices.Equal(expected.Replicas, []int32{s.self.NodeID}):
		f.Advice = fmt.Sprintf(
			"Keep it: it may be the only copy of its records. To serve them again, move the new %s out of the log dir and keep that too, "+
				"give this directory its name, and run kdir log-dirs repair before the start.",
			l.TopicPartition,
		)
	default:
		f.Advice = fmt.Sprintf("Keep it until you have seen that the brokers %v serve its records: %s.", expected.Replicas,
			extent(l))
	}
	return f
}

func (s *survey) knowsUserTopic() bool {
	for name := range s.metadata.Topics {
		if !store.IsInternal(name) {
			return true
		}
	}
	return false
}

func (s *survey) unfinishedMove(l *listing) *Finding {
	return &Finding{
		Kind:   UnfinishedMove,
		Effect: Warning,
		Path:   l.Path,
		Detail: "it is the copy of an unfinished move between log dirs",
		Advice: "The broker takes the move up again, or kdir can finish it.",
		Command: s.command("log-dirs", "move", "--topic", l.Topic, "--partition", ui.Int(l.Partition.Partition),
			"--to", l.Dir.Path),
	}
}

// unfinishedRestore loses records once the restore has created its topic, whose partitions the broker would make empty.
func (s *survey) unfinishedRestore(l *listing) *Finding {
	f := &Finding{Kind: UnfinishedRestore, Effect: Warning, Path: l.Path, Detail: "it is left of a restore that was interrupted",
		Advice: "Run the same kdir topics restore again before the start."}
	staged, _ := l.Staged() // what cannot be listed leaves the warning
	for _, tp := range staged {
		if s.metadata != nil && s.metadata.Partition(tp) != nil {
			f.Effect = LosesRecords
			f.Detail += fmt.Sprintf(", so the broker would serve %s without its records", tp)
			break
		}
	}
	return f
}

// checkTwins reports all copies of a partition but the likeliest to be in use.
// Only one that equals it is removed unasked.
func (s *survey) checkTwins(twins []*listing) {
	keeper := slices.MaxFunc(twins, func(a, b *listing) int { return cmp.Compare(s.claim(a), s.claim(b)) })
	for _, l := range twins {
		if l == keeper {
			continue
		}
		f := &Finding{Kind: DuplicatePartition, Effect: BlocksStart, Path: l.Path, deletable: true, rival: keeper.Partition}
		if same, _ := l.log.SameAs(keeper.log); same { // what cannot be read counts as different
			f.Detail = "the partition is also in " + keeper.Path + ", with the same segments"
			f.fix = s.discard(l, "remove this copy", keeper.Partition,
				change.Risky(fmt.Sprintf("%s will be removed, and its equal %s kept.", l.Path, keeper.Path)))
		} else {
			f.Detail = fmt.Sprintf("the partition is here (%s) and in %s (%s)", extent(l), keeper.Path, extent(keeper))
			f.Advice = "The other seems to be the one in use. Move one out of the log dirs and keep it, as each may hold records that the other lacks."
			if l.log.Size() == 0 {
				f.Advice = "This copy holds no record, so delete it."
				f.Command = s.command("log-dirs", "repair", "--delete-stray", l.Path)
			}
		}
		s.addIn(l, f)
	}
}

// claim ranks twins: by holding records, since a broker with a failed dir may make an empty one,
// then by where the metadata puts the partition, then by which dir has checkpointed it.
func (s *survey) claim(l *listing) (rank int) {
	if l.log.Size() > 0 {
		rank += 4
	}
	if assigned := s.assignment(l.Partition); assigned != nil && assigned.Directory(s.self.NodeID) == l.Dir.ID() {
		rank += 2
	}
	if _, listed, _ := l.Checkpoint(store.HighWatermarks); listed {
		rank++
	}
	return rank
}

func extent(l *listing) string {
	size := units.FormatSize(l.log.Size())
	if l.log.Active() == nil {
		return size
	}
	end, err := l.log.Active().EndOffset()
	if err != nil {
		return size + ", damaged"
	}
	return fmt.Sprintf("%s, offsets from %d up to %d, last written %s", size, l.log.Segments[0].Base, end,
		units.FormatTime(l.log.Active().Log.ModTime()))
}

// checkMissing finds partitions that once had records here and have no directory now.
func (s *survey) checkMissing() {
	present := map[store.TopicPartition]bool{}
	for _, l := range s.logs {
		present[l.TopicPartition] = present[l.TopicPartition] || l.Role == store.Current || l.Role == store.Future
	}
	if s.report.Partial || slices.ContainsFunc(s.node.Dirs, func(d *store.Dir) bool { return !d.HasIdentity() }) {
		s.note("Missing partitions were not looked for, as a log dir is missing.")
		return
	}
	for name, topic := range s.metadata.Topics {
		for number, p := range topic.Partitions {
			if tp := (store.TopicPartition{Topic: name, Partition: number}); !present[tp] && s.replicaOf(topic, number) != nil {
				s.checkGone(tp, p)
			}
		}
	}
}

func (s *survey) checkGone(tp store.TopicPartition, p *kraft.Partition) {
	if s.catchUp != nil && s.catchUp.Left[tp] {
		return // the cluster has moved it away since the node stopped
	}
	f := &Finding{Kind: MissingPartition, Effect: LosesRecords, Path: tp.String(),
		Advice: "Put the directory back before the start, or new records will reuse its offsets."}
	if place := p.Directory(s.self.NodeID); !reserved(place) &&
		!slices.ContainsFunc(s.dirs, func(d *store.Dir) bool { return d.ID() == place }) {
		f.Detail = fmt.Sprintf("it is gone with its log dir, whose directory.id was %s; the broker would make an empty one",
			place)
	}
	for _, d := range s.dirs {
		watermark, _, _ := d.Checkpoint(store.HighWatermarks, tp)
		if flushed, _, _ := d.Checkpoint(store.RecoveryPoints, tp); max(watermark, flushed) > 0 {
			f.Path = filepath.Join(d.Path, tp.String())
			f.Detail = fmt.Sprintf("it is gone, though it had reached offset %d; the broker would make an empty one",
				max(watermark, flushed))
		}
	}
	switch {
	case f.Detail == "":
		return
	case slices.ContainsFunc(p.ISR, func(id int32) bool { return id != s.self.NodeID }):
		f.Effect, f.Advice = Warning, "Start this broker only while another one leads the partition. It then fetches it again."
	case len(p.Replicas) > 1:
		f.Advice = "No other replica is in sync, so the empty one could lead and the others would truncate. Save their copies, and put the longest here before the start."
	}
	s.addAt(nil, f)
}
