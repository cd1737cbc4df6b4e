package repository

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"filippo.io/age"
	"golang.org/x/sync/errgroup"
)

const (
	uploads = 3
	// A run shows that it is alive once every heartbeat. A prune treats a run that is silent for runExpiry as dead.
	heartbeat = 5 * time.Minute
	runExpiry = time.Hour

	begunEvent, aliveEvent, endedEvent = "begun", "alive", "ended"
	// An erase announces itself with erasingEvent and its rank, in place of begunEvent.
	erasingEvent = "erasing"
)

// ErrNeedsRecipient means that a run would put plain records into a repository of encrypted ones.
var ErrNeedsRecipient = errors.New("its snapshots are encrypted")

// Recipient is an age key with its text.
type Recipient struct {
	age.Recipient
	Text string
}

// RunOptions say how a run writes.
type RunOptions struct {
	Recipients []Recipient
	// Recheck looks for missing files now, however many there are.
	Recheck bool
	// DryRun writes nothing.
	DryRun bool
}

// Run adds one snapshot. It is safe for concurrent use.
type Run struct {
	*Repository
	// Parent is what the repository held when the run began. It has no topics in a new repository.
	Parent *Snapshot
	// SkippedSnapshots says why newer snapshots than the Parent could not be used.
	SkippedSnapshots []error
	// DamagedLists are the lists of erased offsets that could not be read.
	DamagedLists []error

	id         id
	dryRun     bool
	recipients []Recipient
	keys       []string
	erased     erasedList
	// seen are the snapshots that Parent, or an earlier attempt to commit, accounts for.
	seen      map[id]bool
	inventory inventory
	listing   sync.Once
	started   time.Time
	recheck   bool

	// writing outlives an interruption, after which a run still commits what it has copied.
	writing context.Context
	files   atomic.Int64
	uploads errgroup.Group
	failure atomic.Pointer[error]
	spare   chan []byte
	pages   struct {
		sync.Mutex
		name    string
		content []byte
	}
	// lastBeat is wall-clock time, which advances while the machine is suspended.
	lastBeat    atomic.Int64
	stopBeating func()
}

// Begin starts a run. Close it, whether it commits or not.
func (r *Repository) Begin(ctx context.Context, options RunOptions) (*Run, error) {
	files, err := r.snapshotFiles(ctx)
	if err != nil {
		return nil, err
	}
	run := r.newRun(ctx, nextNumber(files), options)
	if err := run.start(begunEvent); err != nil {
		return nil, err
	}
	if err := run.prepare(ctx); err != nil {
		return nil, errors.Join(err, run.Close())
	}
	return run, nil
}

func (r *Repository) newRun(ctx context.Context, number int64, options RunOptions) *Run {
	run := &Run{
		Repository: r,
		id:         id{number, strings.ToLower(rand.Text()[:tagLength])},
		dryRun:     options.DryRun,
		recipients: options.Recipients,
		keys:       textsOf(options.Recipients),
		seen:       map[id]bool{},
		inventory:  inventory{sizes: map[string]int64{}, digests: map[int64]uint32{}},
		started:    time.Now(),
		recheck:    options.Recheck,
		writing:    context.WithoutCancel(ctx),
		spare:      make(chan []byte, 2*uploads),
	}
	run.uploads.SetLimit(uploads)
	return run
}

// start announces the run. From then on a prune keeps its files, and every snapshot that it could take as its parent.
func (run *Run) start(event string) error {
	if !run.has(FormatName) {
		if err := run.put(FormatName, nil); err != nil {
			return err
		}
	}
	if err := run.fenceVersion1(); err != nil {
		return err
	}
	if err := run.announce(event); err != nil {
		return err
	}
	run.beat()
	return nil
}

func nextNumber(files []snapshotFile) int64 {
	if len(files) == 0 {
		return 1
	}
	return files[len(files)-1].number + 1
}

func (run *Run) prepare(ctx context.Context) (err error) {
	if err := run.loadParent(ctx); err != nil {
		return err
	}
	// After the parent, since an erase lists the offsets before it writes a snapshot.
	if run.erased, _, run.DamagedLists, err = run.loadErased(ctx); err != nil {
		return err
	}
	if err := run.checkEncryption(ctx); err != nil {
		return err
	}
	var old []*Partition
	for _, t := range run.Parent.Topics {
		for i := range t.Partitions {
			if t.Partitions[i].listed != nil {
				old = append(old, &t.Partitions[i])
			}
		}
	}
	if err := each(ctx, uploads, old, func(_ int, p *Partition) error { return run.adopt(ctx, p) }); err != nil || len(old) == 0 {
		return err
	}
	return run.settle() // their pages are read again
}

// checkEncryption refuses to add plain records to encrypted ones. Without a readable snapshot it looks at the names of the data files.
func (run *Run) checkEncryption(ctx context.Context) error {
	switch {
	case run.Encrypts():
		return nil
	case len(run.Parent.Recipients) > 0:
		return fmt.Errorf("%s: %w, to %s", run, ErrNeedsRecipient, strings.Join(run.Parent.Recipients, " and "))
	case run.Parent.ID != "" || !run.has(dataDir):
		return nil
	}
	files, err := run.storage.List(ctx, dataDir)
	if slices.ContainsFunc(files, func(f File) bool { return strings.HasSuffix(f.Name, ".age") }) {
		return fmt.Errorf("%s: %w", run, ErrNeedsRecipient)
	}
	return err
}

// loadParent takes the newest snapshot that can be read. Runs that overlapped may have given several the same number.
func (run *Run) loadParent(ctx context.Context) error {
	files, err := run.snapshotFiles(ctx)
	if err != nil {
		return err
	}
	var number int64
	for _, f := range slices.Backward(files) {
		if run.seen[f.id] = true; run.Parent != nil && f.number < number {
			continue
		}
		switch s, err := run.load(ctx, f, true); {
		case IsDamage(err):
			run.SkippedSnapshots = append(run.SkippedSnapshots, err)
		case err != nil:
			return err
		case run.Parent == nil:
			run.Parent, number = s, f.number
		default:
			run.Parent.merge(s, nil)
		}
	}
	run.Parent = cmp.Or(run.Parent, &Snapshot{})
	return nil
}

// ID names the run.
func (run *Run) ID() string { return run.id.String() }

// Encrypts reports whether the run has recipients.
func (run *Run) Encrypts() bool { return len(run.recipients) > 0 }

// Key identifies the run's set of recipients. A run reuses only extents that were written with the same key.
func (run *Run) Key() string { return keyOf(run.keys) }

func keyOf(texts []string) string {
	if len(texts) == 0 {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(texts, "\n"))))
}

// textsOf returns each key once, in order.
func textsOf(recipients []Recipient) (texts []string) {
	for _, recipient := range recipients {
		texts = append(texts, recipient.Text)
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// HasSnapshotOf reports whether the repository still has a snapshot of the run with that id.
func (run *Run) HasSnapshotOf(earlier string) bool {
	wanted, _, _ := parseName(earlier)
	for seen := range run.seen {
		if seen.tag == wanted.tag {
			return true
		}
	}
	return false
}

func (run *Run) nextName(dir, suffix string) string {
	return fmt.Sprintf("%s/%s.%d%s", dir, run.id, run.files.Add(1), suffix)
}

func (run *Run) put(name string, content []byte) error {
	if run.dryRun {
		return nil
	}
	return run.storage.Put(run.writing, name, content)
}

func (run *Run) announce(event string) error {
	return run.put(fmt.Sprintf("%s/%s.%s", runsDir, run.id, event), nil)
}

func (run *Run) beat() {
	ticker, stop := time.NewTicker(heartbeat), make(chan struct{})
	var beating sync.WaitGroup
	run.lastBeat.Store(time.Now().Unix())
	beating.Go(func() {
		for n := 1; ; n++ {
			select {
			case <-stop:
				return
			case <-ticker.C:
				if run.checkAlive() == nil && run.announce(fmt.Sprint(aliveEvent, n)) == nil {
					run.lastBeat.Store(time.Now().Unix())
				}
			}
		}
	})
	run.stopBeating = func() {
		ticker.Stop()
		close(stop)
		beating.Wait()
	}
}

// checkAlive leaves half of runExpiry for clocks that disagree.
func (run *Run) checkAlive() error {
	if silence := time.Since(time.Unix(run.lastBeat.Load(), 0)); silence > runExpiry/2 {
		return fmt.Errorf("the run could not write to %s for %s, so a prune may have taken its files; run it again", run,
			silence.Round(time.Minute))
	}
	return nil
}

// upload stores a file in the background, and waits while too many are on their way.
func (run *Run) upload(name string, content []byte, release func()) {
	run.inventory.add(name, int64(len(content)))
	run.uploads.Go(func() error {
		defer release()
		if err := run.Err(); err != nil {
			return err
		}
		err := run.put(name, content)
		if err != nil {
			run.failure.CompareAndSwap(nil, &err)
		}
		return err
	})
}

// Err returns the first failure to store or list files. After one, the run cannot commit.
func (run *Run) Err() error {
	if err := run.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// settle waits until all that was written is stored.
func (run *Run) settle() error {
	run.pages.Lock()
	run.flushPages()
	run.pages.Unlock()
	return run.uploads.Wait()
}

// Commit stores a snapshot, and fills in its Summary. It first merges what overlapping runs have stored.
// Of two runs that commit at once, at least one finds the other's snapshot afterwards, and adds a snapshot with both.
func (run *Run) Commit(s *Snapshot) error {
	const attempts = 10
	if err := cmp.Or(run.settle(), run.Err(), run.checkAlive()); err != nil {
		return err
	}
	s.Version, s.Recipients = version, run.keys
	run.noteChecks(s)
	var own id
	for range attempts {
		number, outdated, err := run.mergeOthers(s, own)
		if err != nil || !outdated {
			return err
		}
		own = id{number, run.id.tag}
		s.ID, run.seen[own] = own.String(), true
		s.complete()
		content, err := s.encode()
		if err == nil {
			err = run.put(zippedName(snapshotsDir, own, content), content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mergeOthers reports whether s has to be stored: it is not stored yet, it has gained something, or a snapshot that
// comes after it lacks some of it. stored is its latest id, or zero.
func (run *Run) mergeOthers(s *Snapshot, stored id) (next int64, outdated bool, _ error) {
	outdated = stored == id{}
	files, err := run.snapshotFiles(run.writing)
	if err != nil {
		return 0, false, err
	}
	for _, f := range files {
		if run.seen[f.id] {
			continue
		}
		run.seen[f.id] = true
		switch other, err := run.load(run.writing, f, true); {
		case err == nil:
			outdated = s.merge(other, run.Parent) || outdated || f.compare(stored) > 0 && other.merge(s, run.Parent)
		case !IsDamage(err) && !isMissing(err):
			return 0, false, err
		}
	}
	return max(nextNumber(files), run.id.number), outdated, nil
}

// Close ends the run, so that a prune no longer spares its files.
func (run *Run) Close() error {
	_ = run.uploads.Wait() // Commit reports a failure that matters
	run.stopBeating()
	return run.announce(endedEvent)
}
