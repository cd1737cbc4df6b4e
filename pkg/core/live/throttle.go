package live

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/base/units"
)

// minQuotaWait is how long a quota may hold one request back, unless the timeout is longer.
const minQuotaWait = time.Minute

// throttle knows until when brokers have told this client to pause. The Kafka
// client does the pausing; that time does not count towards the timeout.
type throttle struct {
	mutex sync.Mutex
	until time.Time
}

// OnBrokerThrottle implements kgo.HookBrokerThrottle.
func (t *throttle) OnBrokerThrottle(_ kgo.BrokerMetadata, pause time.Duration, stillToCome bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if stillToCome && pause > time.Until(t.until) {
		t.until = time.Now().Add(pause)
	}
}

func (t *throttle) left() time.Duration {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return time.Until(t.until)
}

func (c *Client) maxQuotaWait() time.Duration { return max(minQuotaWait, c.timeout) }

func (c *Client) overQuota() error {
	return fmt.Errorf("a quota holds the client id kdir or its user back for more than %s; raise the quota or --timeout",
		units.FormatDuration(c.maxQuotaWait()))
}

// watchdog calls fail when the timeout has passed since its last Reset, and since the last pause ended.
func (c *Client) watchdog(silence error, fail func(error)) *time.Timer {
	var timer *time.Timer
	timer = time.AfterFunc(time.Hour, func() {
		switch pause := c.throttle.left(); {
		case pause > c.maxQuotaWait():
			fail(c.overQuota())
		case pause > -c.timeout:
			timer.Reset(pause + c.timeout)
		default:
			fail(silence)
		}
	})
	timer.Reset(c.timeout) // only now is timer set
	return timer
}

// bound is context.WithTimeout, except that pauses imposed by a quota do not count. explain reports why the context ended.
func (c *Client) bound(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := c.watchdog(context.DeadlineExceeded, func(cause error) { cancel(expired{cause}) })
	return ctx, func() { timer.Stop(); cancel(nil) }
}

// expired is why a bound context has ended by itself.
type expired struct{ error }

// askWithinQuota is ask for a request that a broker rejects while the client is over its quota. It retries that request.
func askWithinQuota[Response kmsg.Response](
	ctx context.Context,
	c *Client,
	to kmsg.Requestor,
	request kmsg.Request,
	isThrottled func(Response) bool,
) (Response, error) {
	for began := time.Now(); ; Pause(ctx, 50*time.Millisecond) {
		response, err := ask[Response](ctx, c, to, request)
		if err != nil || !isThrottled(response) {
			return response, err
		}
		if time.Since(began)+c.throttle.left() > c.maxQuotaWait() {
			return response, c.overQuota()
		}
	}
}
