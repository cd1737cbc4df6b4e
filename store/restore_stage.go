package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"kdir/store/internal/checkpoint"
	"kdir/store/internal/producer"
	"kdir/store/internal/vfs"
	"kdir/store/kraft"
	"kdir/store/record"
)

const (
	// StagingTopic names the -delete directory in which a restore builds its partitions, each in a
	// subdirectory. A broker that starts meanwhile reads no subdirectory, and soon removes all of it.
	StagingTopic    = "__kdir_restore"
	stagingLockName = "kdir-restore.lock"

	// restoredEpoch is the leader epoch of every batch in a restored log. It cannot be
	// above the partition's own, on which followers would never join and Java consumers hang.
	restoredEpoch = 0
)

// restoredProducer moves an id to where no controller will hand it out. A new producer
// with an old id would have its first batches acknowledged, and dropped as duplicates.
func restoredProducer(id int64) int64 {
	const unused, generation = restoredProducers, 1 << 48
	if id < unused {
		return id + unused
	}
	return unused | (id-unused+generation)%unused // it was restored before, and must stay apart from those that were not
}

// Staging builds whole partitions inside a node's log dirs, where its broker does not
// look. So a damaged backup or a full disk is found before any topic changes.
type Staging struct {
	node *Node
	lock io.Closer // nil under a Writer

	mu    sync.Mutex
	roots map[*Dir]*Partition
}

// BeginStaging removes what an interrupted restore has staged. The node is either a
// Writer's, or one whose broker runs.
func (n *Node) BeginStaging() (_ *Staging, err error) {
	s := &Staging{node: n, roots: map[*Dir]*Partition{}}
	if err := n.checkUser(); err != nil {
		return nil, err
	}
	if n.Running() {
		s.lock, err = n.fs.Lock(n.Dirs[0].join(stagingLockName), n.Dirs[0].fileModel())
		if errors.Is(err, vfs.ErrLocked) {
			return nil, fmt.Errorf("%w: another restore is writing to %s; wait until it has ended", ErrInUse, n.Dirs[0].Path)
		} else if err != nil {
			return nil, n.Dirs[0].lockFailure(err)
		}
	}
	for _, d := range n.Dirs {
		for _, p := range d.Leftovers {
			if p.Topic != StagingTopic {
				continue
			}
			if err := p.removeStaged(); err != nil && !isMissing(err) {
				return nil, errors.Join(err, s.Close())
			}
		}
	}
	return s, nil
}

// Staged returns the partitions that wait in a directory of StagingTopic.
func (p *Partition) Staged() (staged []TopicPartition, _ error) {
	entries, err := p.fs.List(p.Path)
	for _, dir := range p.partitionsAmong(p.Path, entries) {
		staged = append(staged, dir.TopicPartition)
	}
	return staged, err
}

// removeStaged leaves the directory itself to a broker that has opened a log in it.
func (p *Partition) removeStaged() error {
	entries, err := p.fs.List(p.Path)
	if err != nil {
		return err
	}
	staged := p.partitionsAmong(p.Path, entries)
	for _, dir := range staged {
		if err := p.emptyDirectory(dir); err != nil {
			return err
		}
		if err := p.fs.Remove(dir.Path); err != nil {
			return err
		}
	}
	if len(staged) < len(entries) {
		return nil
	}
	return p.removeDurably(p.Path)
}

// Close removes whatever is still staged.
func (s *Staging) Close() (err error) {
	for _, root := range s.roots {
		if removeErr := root.removeStaged(); !isMissing(removeErr) {
			err = errors.Join(err, removeErr)
		}
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	s.roots, s.lock = map[*Dir]*Partition{}, nil
	return err
}

// pathFor returns an unused path in the dir's staging directory.
func (s *Staging) pathFor(d *Dir, tp TopicPartition) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.roots[d] == nil {
		root := &Partition{
			Path: d.join(nameInRole(TopicPartition{Topic: StagingTopic}, Deleting, kraft.NewUUID())),
			disk: s.node.disk,
		}
		if err := root.fs.Mkdir(root.Path, d.directoryModel()); err != nil {
			return "", err
		}
		s.roots[d] = root
		if err := root.fs.SyncDir(d.Path); err != nil {
			return "", err
		}
	}
	return s.roots[d].join(tp.String()), nil
}

// Staged is a whole log that is ready to become a partition.
type Staged struct {
	TopicPartition
	Dir *Dir
	// End follows the Markers that were added, one for each transaction that was open at the end of the backup.
	Start, End record.Offset
	Markers    int
	Digest     BatchDigest

	dir    *Partition
	files  []string // the paths of the numbered files, by base offset
	epochs []LeaderEpoch
}

// Write builds a partition for one of the node's dirs. Its first segment begins exactly at the
// log start, so no checkpoint has to hide deleted records. The batches depend on the backup
// alone, so the replicas of a partition get the same. Different partitions may be written concurrently.
func (s *Staging) Write(
	ctx context.Context,
	d *Dir,
	tp TopicPartition,
	saved *SavedLog,
	config AppendConfig,
	progress func(bytes int64),
) (*Staged, error) {
	path, err := s.pathFor(d, tp)
	if err != nil {
		return nil, err
	}
	if err := s.node.fs.Mkdir(path, d.directoryModel()); err != nil {
		return nil, err
	}
	staged := &Staged{TopicPartition: tp, Dir: d, Start: saved.Start, dir: &Partition{Path: path, disk: s.node.disk}}
	w := newRestoreWriter(saved, saved.Start, config, progress)
	w.dir, w.model, w.producers = staged.dir, d.fileModel(), producer.NewState(nil)
	if err := staged.fill(ctx, w, saved); err != nil {
		w.discard()
		return nil, err
	}
	staged.End, staged.files = w.end, w.written
	if err := w.dir.writeFile(w.dir.join(leaderEpochsName), w.model,
		bytes.NewReader(checkpoint.EncodeEpochs(staged.epochs))); err != nil {
		return nil, err
	}
	// The parent too, so that after a power loss a check can tell what the restore has left undone.
	return staged, errors.Join(w.dir.fs.SyncDir(path), w.dir.fs.SyncDir(filepath.Dir(path)))
}

func (s *Staged) fill(ctx context.Context, w *restoreWriter, saved *SavedLog) error {
	if err := w.open(saved.Start); err != nil {
		return err
	}
	newest := record.NoTimestamp
	for batch, err := range saved.Batches(ctx, saved.Start, saved.End) {
		if err == nil && w.end == saved.Start && (batch.BaseOffset < saved.Start || batch.Count < 0) {
			batch, err = withoutRecordsBelow(batch, saved.Start, s.dir.NewDecoder())
		}
		if err != nil {
			return err
		}
		if batch.Magic >= 2 {
			batch.Place(batch.BaseOffset, restoredEpoch)
			if batch.ProducerID != record.NoProducer {
				batch.SetProducer(restoredProducer(batch.ProducerID))
			}
		}
		newest = max(newest, batch.MaxTimestamp)
		if err := s.add(ctx, w, batch); err != nil {
			return err
		}
	}
	if err := s.endLog(ctx, w, saved, newest); err != nil {
		return err
	}
	if err := w.seal(); err != nil || w.end == saved.Start {
		return err
	}
	return w.put(w.end, ProducerSnapshot, w.producers.Snapshot())
}

func (s *Staged) add(ctx context.Context, w *restoreWriter, batch *record.Batch) error {
	if batch.Magic >= 2 && s.epochs == nil {
		s.epochs = []LeaderEpoch{{Epoch: restoredEpoch, Start: w.end}}
	}
	s.Digest = s.Digest.Add(batch)
	return w.add(ctx, batch)
}

// withoutRecordsBelow makes a batch begin at the log start.
func withoutRecordsBelow(batch *record.Batch, start record.Offset, decoder *record.Decoder) (*record.Batch, error) {
	records, err := decoder.Records(batch)
	if err != nil || batch.Count < 0 && (len(records) == 0 || records[0].Offset >= start) {
		return batch, err
	}
	head, builder := *batch, record.NewBuilder()
	head.BaseOffset, head.BaseSequence = start, batch.SequenceAt(start)
	builder.Reset(head)
	builder.KeepLastOffset()
	for _, r := range records {
		if r.Offset >= start {
			builder.Add(r)
		}
	}
	rest, err := builder.Finish()
	return &rest, err
}

// endLog takes the log to the end of the backup, and then ends each open transaction, which no coordinator knows.
func (s *Staged) endLog(ctx context.Context, w *restoreWriter, saved *SavedLog, newest record.Timestamp) error {
	builder := record.NewBuilder()
	finish := func() error {
		batch, err := builder.Finish()
		if err != nil {
			return err
		}
		return s.add(ctx, w, &batch)
	}
	// Compaction took the last offsets. Without a batch there, a follower would never reach the log end.
	if w.end < saved.End {
		head := record.Template(saved.End-1, restoredEpoch)
		head.MaxTimestamp = newest
		builder.Reset(head)
		if err := finish(); err != nil {
			return err
		}
	}
	for _, p := range inTransaction(w.producers) {
		head := record.Template(w.end, restoredEpoch)
		head.ProducerID, head.ProducerEpoch, head.Transactional, head.Control = p.ID, p.Epoch, true, true
		commit := slices.ContainsFunc(saved.Committed, func(id int64) bool { return restoredProducer(id) == p.ID })
		builder.Reset(head)
		builder.Add(
			record.MarkerRecord(w.end, p.Timestamp, record.Marker{Commit: commit, CoordinatorEpoch: max(p.CoordinatorEpoch, 0)}),
		)
		if err := finish(); err != nil {
			return err
		}
		s.Markers++
	}
	return nil
}

// Place gives a staged log the name of its partition. The id is zero for a topic that a
// running cluster is about to create, whose broker then loads the directory and writes the id.
func (s *Staged) Place(id kraft.UUID) error {
	d, path := s.dir.disk, s.Dir.join(s.String())
	if _, err := d.fs.Stat(path); !isMissing(err) {
		return errors.Join(fmt.Errorf("%s exists already", path), err)
	}
	if !id.IsZero() {
		if err := d.putDurably(s.dir.join(partitionMetadataName), s.Dir.fileModel(), partitionMetadata(id)); err != nil {
			return err
		}
	}
	if err := d.fs.Rename(s.dir.Path, path); err != nil {
		return err
	}
	return d.fs.SyncDir(s.Dir.Path)
}

// Withdraw takes back a directory that was placed while the broker runs. The caller must know
// that the broker has not loaded it. One that has a topic id is the broker's, and stays.
func (s *Staging) Withdraw(d *Dir, tp TopicPartition) error {
	placed := &Partition{Path: d.join(tp.String()), disk: s.node.disk}
	if _, err := placed.fs.Stat(placed.Path); isMissing(err) {
		return nil
	}
	if id, err := placed.TopicID(); err != nil || !id.IsZero() {
		return err
	}
	path, err := s.pathFor(d, TopicPartition{kraft.NewUUID().String(), tp.Partition})
	if err != nil {
		return err
	}
	if err := placed.fs.Rename(placed.Path, path); err != nil {
		return err
	}
	return placed.fs.SyncDir(d.Path)
}

// journalName has a digest, since a topic's name may take all that a file name can hold.
func journalName(topic string) string {
	digest := sha256.Sum256([]byte(topic))
	return fmt.Sprintf("kdir-restore-%x.json", digest[:8])
}

// RestoreJournal returns what an unfinished restore of a topic has noted, and where. Without one it returns nothing.
func (n *Node) RestoreJournal(topic string) (content []byte, path string, err error) {
	for _, d := range n.Dirs {
		path = d.join(journalName(topic))
		if content, err = n.readFile(path, maxStateBytes); !isMissing(err) {
			return content, path, err
		}
	}
	return nil, "", nil
}

// PutJournal replaces a topic's journal, durably. The broker ignores the file.
func (s *Staging) PutJournal(topic string, content []byte) error {
	d := s.node.Dirs[0]
	if _, path, _ := s.node.RestoreJournal(topic); path != "" {
		d = s.node.Dirs[slices.IndexFunc(s.node.Dirs, func(d *Dir) bool { return filepath.Clean(d.Path) == filepath.Dir(path) })]
	}
	return s.node.putDurably(d.join(journalName(topic)), d.fileModel(), content)
}

// RemoveJournal marks a topic's restore as ended.
func (s *Staging) RemoveJournal(topic string) error {
	if _, path, _ := s.node.RestoreJournal(topic); path != "" {
		return s.node.removeDurably(path)
	}
	return nil
}
