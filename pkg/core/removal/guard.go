// Package removal is the one way that records go. A job only chooses what is to
// go; the [Guard] decides whether it may, and takes it out.
//
// The Guard holds, for every job alike:
//
//   - policy: nothing is removed from a log that the View cannot vouch for;
//   - keep-unread: no record goes that a consumer group has yet to read;
//   - backup: files are copied before they go;
//   - delay: files are only marked, and unlinked by a later run.
//
// Confirming and the audit log apply to every change, and so belong to cmd's write path.
package removal

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
)

// Options are the guards that the user asked for.
type Options struct {
	KeepUnread bool
	BackupDir  string
	// DelayUnlink leaves what is removed marked as deleted, and unlinks only what
	// was marked Delay before Now. Delay is each topic's file.delete.delay.ms if zero.
	DelayUnlink bool
	Delay       time.Duration
	Now         time.Time
	// Client sends the removals if the brokers make them.
	Client *live.Client
}

// Guard is the removal path of one command. It is safe for concurrent use.
type Guard struct {
	Options
	// Readers returns the groups' commits, which it reads once.
	Readers func() *Readers
	view    *view.View
}

// maxCommitsToName is the most of __consumer_offsets that a run reads only to
// name groups. That topic may be what filled the disk, and the run must not wait for it.
const maxCommitsToName = 2_000_000_000

// New returns a guard. It reads the groups' commits only once it needs them.
func New(ctx context.Context, v *view.View, options Options) *Guard {
	maxBytes := int64(maxCommitsToName)
	if options.KeepUnread {
		maxBytes = math.MaxInt64
	}
	return &Guard{
		Options: options,
		Readers: sync.OnceValue(func() *Readers { return NewReaders(v.Commits(ctx, maxBytes)) }),
		view:    v,
	}
}

// ErrLiveBackup refuses a backup of what the brokers remove.
var ErrLiveBackup = failure.Invalid(
	"--backup-dir cannot copy what a running cluster deletes; pass --no-backup instead, or stop the broker and name only its directory",
)

// Check fails if a guard cannot be held. A job calls it before it plans.
func (g *Guard) Check() error {
	if g.Client != nil && g.BackupDir != "" {
		return ErrLiveBackup
	}
	if g.KeepUnread && g.Readers().Incomplete != nil {
		return fmt.Errorf("--keep-unread cannot see every group, so nothing was deleted: %w", g.Readers().Incomplete)
	}
	return nil
}

// AtOnce returns the guard without its delay, for a run whose purpose is to free space now.
func (g *Guard) AtOnce() *Guard {
	atOnce := *g
	atOnce.DelayUnlink = false
	return &atOnce
}

// wait returns how long a topic's file that was marked at some time must still stay, or 0.
func (g *Guard) wait(topic string, marked time.Time) time.Duration {
	if !g.DelayUnlink {
		return 0
	}
	delay := g.Delay
	if delay == 0 {
		delay = g.view.Policy.DeleteDelay(topic)
	}
	return max(delay-max(g.Now.Sub(marked), 0), 0)
}

// Sooner returns the shorter of two waits, of which 0 means none.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// arm has the writer copy whatever it removes.
func (g *Guard) arm(w *store.Writer) { w.BackupDir = cmp.Or(g.BackupDir, w.BackupDir) }
