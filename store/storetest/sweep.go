package storetest

import (
	"fmt"
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
)

// Sweep interrupts an operation at every write. At each it tries a killed
// process, a power loss that forgets all unsynced data, one that forgets some,
// and an I/O error. Whatever the operation makes must have the broker's owner and
// mode in each of those states. The broker is the owner of the disk's Root.
type Sweep struct {
	// Run is the operation, from taking the lock to releasing it.
	Run func(*Disk) error
	// Survived checks what must hold after any interruption.
	Survived func(*testing.T, *Disk)
	// Completed, if set, checks the result. It must hold after a power loss that
	// follows an undisturbed run, and after running again on any interrupted one.
	Completed func(*testing.T, *Disk)
}

// Crash is a disk as an interruption left it.
type Crash struct {
	*Disk
	When string
}

// keep says how many of n unsynced changes, in their order, outlive a crash.
type keep func(n int) int

func keepAll(n int) int { return n }
func keepNone(int) int  { return 0 }

// Over sweeps copies of disk, and returns the distinct states that the interruptions left.
func (s Sweep) Over(t *testing.T, disk *Disk) []Crash {
	t.Helper()
	disk = disk.Clone()
	rule := disk.watchAccess()
	crashes, steps, finished := s.crashes(t, disk)
	if s.Completed != nil {
		s.Completed(t, finished.after(keepNone))
	}
	for step := range steps {
		crashes = append(crashes, s.failAt(disk, step))
	}
	if faults := rule.firstFaults(append(slices.Clip(crashes), Crash{finished, "an undisturbed run"})); faults != "" {
		t.Fatal(faults)
	}
	seen := map[uint64]bool{}
	crashes = slices.DeleteFunc(crashes, func(c Crash) bool {
		state := c.fingerprint()
		again := seen[state]
		seen[state] = true
		return again
	})
	for _, crash := range crashes {
		if s.check(t, crash.Clone(), rule); t.Failed() {
			t.Fatalf("that was after %s", crash.When)
		}
	}
	t.Logf("swept %d writes, which left %d distinct states", steps, len(crashes))
	return crashes
}

func (s Sweep) check(t *testing.T, disk *Disk, rule accessRule) {
	t.Helper()
	s.Survived(t, disk.Clone())
	if s.Completed == nil || t.Failed() {
		return
	}
	if err := s.Run(disk); err != nil {
		t.Errorf("running again: %v", err)
		return
	}
	if faults := rule.firstFaults([]Crash{{disk, "running again"}}); faults != "" {
		t.Error(faults)
	}
	s.Completed(t, disk)
}

// crashes runs the operation once, and copies the disk as a crash would leave it before each write.
func (s Sweep) crashes(t *testing.T, disk *Disk) (crashes []Crash, steps int, finished *Disk) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 1))
	keepSome := func(n int) int { return random.IntN(n + 1) }
	live := disk.Clone()
	live.beforeWrite = func(step string) error {
		when := fmt.Sprintf("before write %d (%s)", steps, step)
		steps++
		crashes = append(crashes,
			Crash{live.after(keepAll), "a kill " + when},
			Crash{live.after(keepNone), "a power loss " + when},
			Crash{live.after(keepSome), "a partial power loss " + when})
		return nil
	}
	if err := s.Run(live); err != nil {
		t.Fatalf("the undisturbed run: %v", err)
	}
	if steps == 0 {
		t.Fatal("the operation wrote nothing, so there is nothing to sweep")
	}
	return crashes, steps, live
}

func (s Sweep) failAt(disk *Disk, failing int) Crash {
	crash, step := Crash{Disk: disk.Clone()}, 0
	crash.beforeWrite = func(name string) error {
		if step++; step-1 != failing {
			return nil
		}
		crash.When = fmt.Sprintf("an I/O error at write %d (%s)", failing, name)
		return syscall.EIO
	}
	_ = s.Run(crash.Disk) // whether it fails is its choice; what it leaves is checked
	crash.beforeWrite = nil
	return crash
}

// Trace runs an operation and returns its writes in order.
func (d *Disk) Trace(run func()) (steps []string) {
	d.beforeWrite = func(step string) error {
		steps = append(steps, step)
		return nil
	}
	defer func() { d.beforeWrite = nil }()
	run()
	return steps
}

// Clone returns an independent copy, all synced and with no lock held.
func (d *Disk) Clone() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.after(keepAll)
}

func (d *Disk) after(crash keep) *Disk {
	return &Disk{
		Root:     d.Root,
		top:      d.top.after(crash),
		capacity: d.capacity,
		inodes:   d.inodes,
		user:     d.user,
		locks:    map[string]bool{},
	}
}

// after returns what a crash leaves of n. Like a journal, each directory keeps
// its changes up to some point; directories and files do not wait for each other.
func (n *inode) after(crash keep) *inode {
	left := &inode{info: n.info, content: n.content, made: n.made}
	if n.content.version != n.synced.version {
		left.content = n.contentAfter(crash)
	}
	left.synced = left.content
	if n.entries == nil {
		return left
	}
	left.entries = maps.Clone(n.durable)
	for _, change := range n.unsynced[:crash(len(n.unsynced))] {
		change.applyTo(left.entries)
	}
	for _, name := range slices.Sorted(maps.Keys(left.entries)) {
		left.entries[name] = left.entries[name].after(crash)
	}
	left.syncEntries()
	return left
}

// contentAfter keeps none or all of the unsynced writes, or half of what was appended.
func (n *inode) contentAfter(crash keep) content {
	switch kept, old, now := crash(2), n.synced, n.content; {
	case kept == 0:
		return old
	case kept == 1 && int64(len(now.data)) > old.size:
		size := (old.size + int64(len(now.data))) / 2
		return content{now.data[:size], size, -now.version}
	default:
		return now
	}
}

var fingerprintSeed = maphash.MakeSeed()

func (d *Disk) fingerprint() uint64 {
	var hash maphash.Hash
	hash.SetSeed(fingerprintSeed)
	var add func(*inode)
	add = func(n *inode) {
		maphash.WriteComparable(&hash, [2]int64{n.content.size, int64(len(n.entries))})
		_, _ = hash.Write(n.content.data)
		for _, name := range slices.Sorted(maps.Keys(n.entries)) {
			_, _ = hash.WriteString(name)
			add(n.entries[name])
		}
	}
	add(d.top)
	return hash.Sum64()
}
