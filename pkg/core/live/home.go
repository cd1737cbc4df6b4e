package live

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// home is the broker that gets every request which any broker could answer, so that the answers are consistent. It is the server that answered first or, once that server is down, another broker.
type home struct {
	brokers []*kgo.Broker
	current atomic.Int32
	// awaitsRestart keeps a request waiting, until its context ends, while no broker can be reached.
	awaitsRestart bool
}

// Request goes on to the next broker only if it could not connect, so nothing is sent twice.
func (h *home) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	for {
		response, err := h.tryEach(ctx, request)
		if !h.awaitsRestart || !isUnsent(err) || !Pause(ctx, startPause) {
			return response, err
		}
	}
}

func (h *home) tryEach(ctx context.Context, request kmsg.Request) (response kmsg.Response, err error) {
	first, count := h.current.Load(), int32(len(h.brokers))
	for i := range count {
		at := (first + i) % count
		response, err = h.brokers[at].Request(ctx, request)
		if !isUnsent(err) || ctx.Err() != nil {
			h.current.Store(at)
			break
		}
	}
	return response, err
}

func isUnsent(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial" || hasLeft(err)
}

// hasLeft reports whether the client library has dropped a broker that the cluster no longer lists. The library has no error type for that.
func hasLeft(err error) bool { return err != nil && err.Error() == "unknown broker" }
