// Package live is kdir's one way to a running cluster, as package store is to a
// node's files. It connects as Kafka's client properties say, bounds every
// request by a timeout, and answers in plain values. It decides nothing.
package live

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/base/pace"
)

// DefaultTimeout bounds each request.
const DefaultTimeout = 10 * time.Second

// DefaultAPITimeout is how long Kafka's admin client keeps trying.
const DefaultAPITimeout = time.Minute

// ErrBrokerLeft means that a broker was asked after the cluster had stopped listing it.
var ErrBrokerLeft = errors.New("the cluster no longer lists that broker as alive")

// Client is a connection to a cluster. It is safe for concurrent use.
type Client struct {
	ClusterID string

	kafka    *kgo.Client
	options  []kgo.Opt
	timeout  time.Duration
	throttle throttle
	pacer    *pace.Pacer
	home     *home
	up       []Broker
	// controllers is nil unless the servers are controllers.
	controllers map[int32]*kgo.Broker
}

// Close ends the connections. A nil Client has none.
func (c *Client) Close() {
	if c != nil {
		c.kafka.Close()
	}
}

// Timeout returns the time that one request may take.
func (c *Client) Timeout() time.Duration { return c.timeout }

func (c *Client) timeoutMillis() int32 { return int32(min(c.timeout, 24*time.Hour).Milliseconds()) }

// ask sends one request within the timeout. It repeats one that changes nothing if the connection breaks.
func ask[Response kmsg.Response](ctx context.Context, c *Client, to kmsg.Requestor, request kmsg.Request) (Response, error) {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	response, err := to.Request(ctx, request)
	for repeats := 0; repeats < maxRepeats && isBroken(err) && changesNothing(request); repeats++ {
		if !Pause(ctx, startPause) {
			break
		}
		response, err = to.Request(ctx, request)
	}
	if err != nil {
		return *new(Response), fmt.Errorf("%s: %w", kmsg.NameForKey(request.Key()), c.explain(ctx, err))
	}
	return response.(Response), nil
}

// maxRepeats is small, since a broker also hangs up on a request that it cannot handle.
const maxRepeats = 2

// isBroken reports whether a connection ended before the answer came.
func isBroken(err error) bool {
	// The client library has no error type for a connection that broke under an earlier request.
	return isHangUp(err) || err != nil && strings.HasPrefix(err.Error(), "the broker connection has died")
}

// changesNothing reports whether a request only reads or validates.
func changesNothing(request kmsg.Request) bool {
	switch r := request.(type) {
	case *kmsg.MetadataRequest, *kmsg.ApiVersionsRequest:
		return true
	case *kmsg.CreateTopicsRequest:
		return r.ValidateOnly
	case *kmsg.CreatePartitionsRequest:
		return r.ValidateOnly
	case *kmsg.IncrementalAlterConfigsRequest:
		return r.ValidateOnly
	case *kmsg.AlterClientQuotasRequest:
		return r.ValidateOnly
	}
	name := kmsg.NameForKey(request.Key())
	return strings.HasPrefix(name, "Describe") || strings.HasPrefix(name, "List")
}

func text(nullable *string) string {
	if nullable == nil {
		return ""
	}
	return *nullable
}
