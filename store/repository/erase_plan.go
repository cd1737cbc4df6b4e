package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"kdir/store/record"
)

// EraseOptions say which records go.
type EraseOptions struct {
	// HasTopic reports whether a topic is searched.
	HasTopic func(topic string) bool
	// Find calls found for each record to erase among some batches of a log. It runs on several goroutines.
	Find func(log LogID, batches iter.Seq2[*record.Batch, error], found func(*record.Batch, *record.Record)) error
	// NewThinner is called once by each goroutine that rewrites batches.
	NewThinner func() record.Thinner
	// Recipients are the keys to which records may be encrypted again, beside those of the repository's identities.
	Recipients []Recipient
	// Wait is how long the erase waits for running backups to end.
	Wait time.Duration
	// Start is told the bytes that a step reads, and returns what counts them and what ends the step.
	Start func(step string, totalBytes int64) (count func(int64), done func())
}

// Erasure is what an erase takes out of a repository: first its plan and, after Apply, what it has done.
type Erasure struct {
	// Logs has each erased record once, however many snapshots hold it.
	Logs []ErasedLog
	// Snapshots are those that hold one of the records, oldest first.
	Snapshots []string
	// Files counts the files that go. Each holds one of the records, or bytes that no snapshot needs.
	Files int
	Bytes int64

	// The rest are the places where the bytes may remain.

	// Damaged are files that could not be searched.
	Damaged []*DamageError
	// Foreign are segments beside a backup of version 1 that are no part of it.
	Foreign []string
	// Running are backups at work, for which the old files stay.
	Running  []string
	Versions Versions

	*Repository
	options EraseOptions
	// nodes are the pages and extents of the searched topics. Files never change, so each is read once.
	nodes map[nodeID]*node
	// recipients are by their Key.
	recipients map[string][]Recipient
	planned    *survey
	// ownTag is that of the run which applies the erase.
	ownTag string
}

// Versions is what a Storage keeps of deleted files.
type Versions struct {
	Kept bool
	// Earlier counts the deleted data files that it still has.
	Earlier int
	// Err says why this is unknown.
	Err error
}

// versioned is a Storage that can keep what is deleted.
type versioned interface {
	// Versions counts the files for which holdsRecords is true.
	Versions(ctx context.Context, holdsRecords func(name string) bool) Versions
}

func holdsRecords(name string) bool { return strings.Contains(path.Base(name), ".log") }

type nodeID struct {
	place
	length int64
}

// node is a page with the nodes below it, or an extent.
type node struct {
	Extent
	below []*node

	log LogID
	// key is that of the extent's recipients.
	key      string
	searched bool
	erased   record.ErasedRanges
	damage   *DamageError

	// replacement holds the extent's other records once it has moved, and last is their last batch.
	moved       bool
	replacement []Extent
	last        Mark
}

// survey is the repository at one time.
type survey struct {
	// pruning deletes no snapshot: only the files that none needs.
	pruning   *Pruning
	snapshots []surveyedSnapshot
	// moving has the extents of each file that must go, in order.
	moving map[string][]*node
	// stale is set if a run ended while the files were being listed.
	stale bool
}

type surveyedSnapshot struct {
	snapshotFile
	revision string
	roots    []*node
}

// PlanErase searches every snapshot, and writes nothing.
func (r *Repository) PlanErase(ctx context.Context, options EraseOptions) (_ *Erasure, err error) {
	e := &Erasure{Repository: r, options: options, nodes: map[nodeID]*node{}, recipients: map[string][]Recipient{}}
	e.options.Recipients = slices.Concat(options.Recipients, recipientsOf(r.options.Identities))
	e.noteRecipients(options.Recipients)
	e.noteRecipients(e.options.Recipients)
	for _, one := range e.options.Recipients {
		e.noteRecipients([]Recipient{one})
	}
	if e.planned, err = e.survey(ctx); err != nil {
		return nil, err
	}
	e.Logs, e.Snapshots = e.planned.erased().logs(), e.planned.holders()
	e.Files, e.Bytes = e.planned.pruning.Files+len(e.planned.moving), e.planned.pruning.Bytes
	for _, f := range e.planned.pruning.stored {
		if e.planned.moving[f.Name] != nil {
			e.Bytes += f.Size
		}
	}
	e.askVersions(ctx)
	return e, nil
}

func (e *Erasure) askVersions(ctx context.Context) {
	if storage, is := e.storage.(versioned); is {
		e.Versions = storage.Versions(ctx, holdsRecords)
	}
}

func (e *Erasure) survey(ctx context.Context) (*survey, error) {
	pruning := &Pruning{repository: e.Repository, forErase: true}
	if err := pruning.plan(ctx, time.Now(), func([]Decision) error { return nil }); err != nil {
		return nil, err
	}
	if pruning.Blocked != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnknownFiles, pruning.Blocked)
	}
	s := &survey{pruning: pruning, moving: map[string][]*node{}}
	for _, f := range pruning.current {
		surveyed, err := e.readSnapshot(ctx, f)
		if err != nil {
			return nil, err
		}
		s.snapshots = append(s.snapshots, surveyed)
	}
	extents := s.extents()
	if err := e.search(ctx, extents); err != nil {
		return nil, err
	}
	e.chooseFiles(s, extents)
	e.findUnlisted(pruning)
	e.Running = nil
	for tag, number := range pruning.working {
		e.Running = append(e.Running, id{number, tag}.String())
	}
	slices.Sort(e.Running)
	return s, e.checkRecipients(s)
}

func (e *Erasure) readSnapshot(ctx context.Context, f snapshotFile) (surveyedSnapshot, error) {
	s, err := e.load(ctx, f, true)
	if err != nil {
		return surveyedSnapshot{}, err
	}
	e.noteRecipients(slices.DeleteFunc(slices.Clone(e.options.Recipients), func(r Recipient) bool {
		return !slices.Contains(s.Recipients, r.Text)
	}))
	surveyed := surveyedSnapshot{snapshotFile: f, revision: s.Revision}
	for _, t := range s.Topics {
		if !e.options.HasTopic(t.Name) {
			continue
		}
		for _, p := range t.Partitions {
			roots, err := e.nodesOf(ctx, p.entries(), LogID{t.Name, t.ID, p.Number}, p.Resume.Key, true)
			if err != nil {
				return surveyed, err
			}
			surveyed.roots = append(surveyed.roots, roots...)
		}
	}
	return surveyed, nil
}

func (e *Erasure) nodeOf(entry Extent) *node { return e.nodes[entry.nodeID()] }

func (e Extent) nodeID() nodeID { return nodeID{place{e.File, e.Position}, e.Length} }

func (e *Erasure) nodesOf(ctx context.Context, entries []Extent, log LogID, key string, areRoots bool) (nodes []*node, _ error) {
	for _, entry := range entries {
		n := e.nodeOf(entry)
		if n == nil {
			n = &node{Extent: entry, log: log, key: key}
			if entry.Level > 0 {
				below, err := e.page(ctx, entry, areRoots)
				if err == nil {
					n.below, err = e.nodesOf(ctx, below, log, key, false)
				}
				if err != nil {
					return nil, err
				}
			} else if e.isOwn(entry.File) {
				n.searched = true
			}
			e.nodes[entry.nodeID()] = n
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// anyExtent returns a function that reports whether an extent at or below a node passes a test. It visits each node once.
func anyExtent(test func(*node) bool) func(*node) bool {
	known := map[*node]bool{}
	var visit func(*node) bool
	visit = func(n *node) bool {
		passes, seen := known[n]
		if !seen {
			passes = n.Level == 0 && test(n) || slices.ContainsFunc(n.below, visit)
			known[n] = passes
		}
		return passes
	}
	return visit
}

// extents returns those that the snapshots have of the searched topics, by file and position.
func (s *survey) extents() (extents []*node) {
	collect := anyExtent(func(n *node) bool {
		extents = append(extents, n)
		return false
	})
	for _, snapshot := range s.snapshots {
		for _, root := range snapshot.roots {
			collect(root)
		}
	}
	slices.SortFunc(extents,
		func(a, b *node) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Position, b.Position)) })
	return extents
}

func (s *survey) erased() erasedList {
	list := erasedList{}
	for _, extents := range s.moving {
		for _, n := range extents {
			if len(n.erased) > 0 {
				list[n.log] = append(list[n.log], n.erased...)
			}
		}
	}
	for log, ranges := range list {
		list[log] = ranges.Ordered()
	}
	return list
}

func (s *survey) holders() (ids []string) {
	holds := anyExtent(func(n *node) bool { return len(n.erased) > 0 && n.damage == nil })
	for _, snapshot := range s.snapshots {
		if slices.ContainsFunc(snapshot.roots, holds) {
			ids = append(ids, snapshot.String())
		}
	}
	return ids
}

// search reads whole extents, so it also finds the records below a snapshot's log start.
func (e *Erasure) search(ctx context.Context, extents []*node) error {
	extents = slices.DeleteFunc(slices.Clone(extents), func(n *node) bool { return n.searched })
	count, done := e.options.Start("Searching", sizeOf(extents))
	defer done()
	return each(ctx, max(runtime.GOMAXPROCS(0), uploads), extents, func(_ int, n *node) error {
		defer count(n.Bytes)
		err := e.options.Find(n.log, e.Read(ctx, &Partition{}, n.Extent), func(b *record.Batch, r *record.Record) {
			n.erased = n.erased.With(b, r)
		})
		n.erased, n.searched = n.erased.Ordered(), true
		return n.noteDamage(err)
	})
}

func sizeOf(extents []*node) (bytes int64) {
	for _, n := range extents {
		bytes += n.Bytes
	}
	return bytes
}

// noteDamage returns any other error.
func (n *node) noteDamage(err error) error {
	if n.damage, _ = errors.AsType[*DamageError](err); n.damage != nil {
		return nil
	}
	return err
}

// chooseFiles takes each file that holds one of the records, or bytes of which no snapshot says what they are.
func (e *Erasure) chooseFiles(s *survey, extents []*node) {
	unneeded := map[string]int64{}
	for _, f := range s.pruning.stored {
		if unneeded[f.Name] = f.Size; hasTrailer(f.Name) {
			unneeded[f.Name] -= trailerBytes
		}
	}
	holding, damaged := map[string]bool{}, map[string]*DamageError{}
	for _, n := range extents {
		if _, listed := unneeded[n.File]; !listed {
			s.stale = s.stale || n.damage == nil && (len(n.erased) > 0 || writerOf(n.File) > s.pruning.newest)
			continue
		}
		unneeded[n.File] -= n.Length
		holding[n.File] = holding[n.File] || len(n.erased) > 0
		if n.damage != nil {
			damaged[n.File] = n.damage
		}
	}
	for _, n := range extents {
		if n.damage == nil && (holding[n.File] || unneeded[n.File] > 0 || damaged[n.File] != nil) {
			s.moving[n.File] = append(s.moving[n.File], n)
		}
	}
	e.Damaged = nil
	for _, file := range slices.Sorted(maps.Keys(damaged)) {
		e.Damaged = append(e.Damaged, damaged[file])
	}
}

// findUnlisted looks beside a backup of version 1 for segments that its manifest does not list. It takes those that a run had staged.
func (e *Erasure) findUnlisted(p *Pruning) {
	e.Foreign = nil
	for _, f := range p.unlisted {
		dir := path.Dir(f.Name)
		switch topic := dir[:strings.LastIndex(dir, "-")]; {
		case !e.options.HasTopic(topic) || !holdsRecords(f.Name) || f.Size == 0:
		case strings.HasSuffix(f.Name, temporarySuffix):
			p.garbage, p.Files, p.Bytes = slices.Insert(p.garbage, 0, f.Name), p.Files+1, p.Bytes+f.Size
		default:
			e.Foreign = append(e.Foreign, f.Name)
		}
	}
}

func recipientsOf(identities []age.Identity) (recipients []Recipient) {
	for _, identity := range identities {
		switch identity := identity.(type) {
		case *age.X25519Identity:
			recipients = append(recipients, Recipient{identity.Recipient(), identity.Recipient().String()})
		case *age.HybridIdentity:
			recipients = append(recipients, Recipient{identity.Recipient(), identity.Recipient().String()})
		}
	}
	return recipients
}

func (e *Erasure) noteRecipients(set []Recipient) {
	var distinct []Recipient
	for _, text := range textsOf(set) {
		distinct = append(distinct, set[slices.IndexFunc(set, func(r Recipient) bool { return r.Text == text })])
	}
	e.recipients[keyOf(textsOf(set))] = distinct
}

// checkRecipients fails unless each extent that moves can be encrypted to the keys that it has now. The caller
// must know those keys: a snapshot's own list would let anyone who can write to the repository add one.
func (e *Erasure) checkRecipients(s *survey) error {
	for _, file := range slices.Sorted(maps.Keys(s.moving)) {
		n := s.moving[file][0]
		if !n.Encrypted || len(e.recipients[n.key]) > 0 {
			continue
		}
		for _, snapshot := range s.pruning.Snapshots {
			if keyOf(snapshot.Recipients) == n.key {
				return fmt.Errorf("%s/%s: %w, to %s", e, file, ErrNeedsSameRecipients, strings.Join(snapshot.Recipients, " and "))
			}
		}
		return fmt.Errorf("%s/%s: %w, to those of a snapshot that has been pruned", e, file, ErrNeedsSameRecipients)
	}
	return nil
}
