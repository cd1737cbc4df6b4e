// Package pace limits the rate of reading.
package pace

import (
	"context"
	"sync"
	"time"
)

// Pacer limits the combined rate of its readers. The zero Pacer has no limit.
type Pacer struct {
	Rate int64 // bytes a second; 0 for no limit

	mu  sync.Mutex
	due time.Time // when the bytes read so far are paid for
}

// maxCredit is how much idle time may be spent in a burst. Some makes up for oversleeping.
const maxCredit = 50 * time.Millisecond

// Wait pays for bytes that were just read. It returns early if ctx ends.
func (p *Pacer) Wait(ctx context.Context, bytes int64) {
	if p.Rate <= 0 {
		return
	}
	if pause := time.Until(p.charge(bytes)); pause > 0 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

func (p *Pacer) charge(bytes int64) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if oldest := time.Now().Add(-maxCredit); p.due.Before(oldest) {
		p.due = oldest
	}
	p.due = p.due.Add(time.Duration(float64(bytes) / float64(p.Rate) * float64(time.Second)))
	return p.due
}
