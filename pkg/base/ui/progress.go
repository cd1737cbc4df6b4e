package ui

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/schollz/progressbar/v3"
)

// redrawInterval is also the delay before the first drawing, so quick jobs show no bar.
const redrawInterval = 200 * time.Millisecond

// Progress counts the bytes of a long job. Workers call Add; the drawing happens
// elsewhere. A nil Progress does nothing.
type Progress struct {
	done atomic.Int64
	stop func()
}

// Meter starts progress bars on standard error. It is nil where that is no terminal, and then starts none.
type Meter struct{ ui *UI }

// Start starts a bar with rate and time left. With a total of 0 or less it shows only the count and rate.
func (m *Meter) Start(label string, totalBytes int64) *Progress {
	if m == nil {
		return nil
	}
	u := m.ui
	if totalBytes <= 0 {
		totalBytes = -1
	}
	bar := progressbar.NewOptions64(totalBytes,
		progressbar.OptionSetWriter(io.Discard), // draw prints it, in turn with warnings
		progressbar.OptionSetDescription(Escape(label)),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(max(10, u.err.width/5)),
		progressbar.OptionSetSpinnerChangeInterval(0),
	)
	progress := &Progress{}
	stopping := make(chan struct{})
	var drawer sync.WaitGroup
	drawer.Go(func() {
		ticker := time.NewTicker(redrawInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				done := progress.done.Load()
				if totalBytes > 0 {
					done = min(done, totalBytes-1) // a full bar stops redrawing
				}
				_ = bar.Set64(done) // fails only past the total
				u.drawBar(bar.String())
			case <-stopping:
				u.drawBar("")
				return
			}
		}
	})
	progress.stop = sync.OnceFunc(func() {
		close(stopping)
		drawer.Wait()
	})
	return progress
}

// Add counts bytes as done. It is safe for concurrent use.
func (p *Progress) Add(bytes int64) {
	if p != nil {
		p.done.Add(bytes)
	}
}

// Write counts the bytes, for an io.TeeReader.
func (p *Progress) Write(bytes []byte) (int, error) {
	p.Add(int64(len(bytes)))
	return len(bytes), nil
}

// Done erases the bar. Call it before rendering the result.
func (p *Progress) Done() {
	if p != nil {
		p.stop()
	}
}

func (u *UI) drawBar(line string) {
	u.errLock.Lock()
	defer u.errLock.Unlock()
	u.eraseBar()
	if line != "" {
		_, _ = io.WriteString(u.Err, twwidth.Truncate(line, u.err.width-1)) // a lost frame does no harm
		u.barShown = true
	}
}

func (u *UI) eraseBar() {
	if u.barShown {
		_, _ = io.WriteString(u.Err, "\r\x1b[K")
		u.barShown = false
	}
}
