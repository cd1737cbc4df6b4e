// Package live is kdir's one way to a running cluster, as package store is to a
// node's files. It connects as Kafka's client properties say, bounds every
// request by a timeout, and answers in plain values. It decides nothing.
package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/pace"
)

// DefaultTimeout bounds each request.
const DefaultTimeout = 10 * time.Second

// ErrUnreachable means that no server answered, or let this client in.
var ErrUnreachable = errors.New("cannot connect")

// ErrBrokerLeft means that a broker was asked after the cluster had stopped listing it.
var ErrBrokerLeft = errors.New("the cluster no longer lists that broker as alive")

// Options say where a cluster is.
type Options struct {
	// Servers is a list of HOST:PORT, separated by commas.
	Servers string
	// CommandConfig is the path of a file of Kafka's client properties, or "".
	CommandConfig string
	Timeout       time.Duration
	// Pacer, if set, is charged for the records that are fetched.
	Pacer *pace.Pacer
}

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
}

// Connect returns once one of the servers has answered.
func Connect(ctx context.Context, options Options) (*Client, error) {
	servers, err := parseServers(options.Servers)
	if err != nil {
		return nil, err
	}
	security, err := readCommandConfig(options.CommandConfig)
	if err != nil {
		return nil, err
	}
	type attempt struct {
		client *Client
		err    error
	}
	// All at once, so that a server which hangs does not use up the timeout of the others.
	racing, stop := context.WithCancel(ctx)
	defer stop()
	attempts := make(chan attempt)
	for _, server := range servers {
		go func() {
			client, err := connectTo(racing, server, security, options.Timeout)
			select {
			case attempts <- attempt{client, err}:
			case <-racing.Done():
				client.Close()
			}
		}()
	}
	var causes []string
	for range servers {
		select {
		case next := <-attempts:
			if next.err == nil {
				next.client.pacer = cmp.Or(options.Pacer, new(pace.Pacer))
				return next.client, nil
			}
			causes = append(causes, next.err.Error())
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	slices.Sort(causes)
	return nil, errors.Join(ctx.Err(), fmt.Errorf("%w to %s", ErrUnreachable, strings.Join(causes, "; nor to ")))
}

func connectTo(ctx context.Context, server string, security []kgo.Opt, timeout time.Duration) (*Client, error) {
	c := &Client{timeout: timeout, options: append([]kgo.Opt{
		kgo.SeedBrokers(server),
		kgo.ClientID("kdir"),
		kgo.DisableClientMetrics(),
		kgo.DialTimeout(timeout),
		kgo.RequestTimeoutOverhead(min(max(timeout, time.Second), 15*time.Minute)),
		kgo.MetadataMinAge(50 * time.Millisecond),
		// The retries end first, so that the cause is reported and not merely the timeout.
		kgo.RetryTimeout(
			timeout / 2,
		),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return 25 * time.Millisecond << min(tries, 4) }),
	}, security...)}
	c.options = append(c.options, kgo.WithHooks(&c.throttle))
	var err error
	if c.kafka, err = kgo.NewClient(c.options...); err != nil {
		return nil, fmt.Errorf("%s: %w", server, err)
	}
	c.home = &home{brokers: c.kafka.SeedBrokers()[:1:1]}
	ctx, cancel := c.bound(ctx)
	defer cancel()
	metadata, err := c.awaitBrokers(ctx)
	if errors.Is(err, ErrStarting) {
		c.Close()
		return nil, fmt.Errorf("%s: %w", server, err)
	} else if err != nil {
		c.Close()
		return nil, fmt.Errorf("%s: %w%s", server, c.explain(ctx, err), remedy(causeOf(ctx, err)))
	}
	c.ClusterID = text(metadata.ClusterID)
	for _, b := range metadata.Brokers {
		c.up = append(c.up, Broker{ID: b.NodeID, Rack: text(b.Rack)})
		if len(metadata.Brokers) > 1 {
			c.home.brokers = append(c.home.brokers, c.kafka.Broker(int(b.NodeID)))
		}
	}
	return c, nil
}

// awaitBrokers discards an answer without brokers, as Kafka's own client does.
func (c *Client) awaitBrokers(ctx context.Context) (*kmsg.MetadataResponse, error) {
	metadata, err := metadataOf(nil).RequestWith(ctx, c.home)
	for err == nil && len(metadata.Brokers) == 0 {
		Pause(ctx, startPause)
		if metadata, err = metadataOf(nil).RequestWith(ctx, c.home); ctx.Err() != nil {
			return nil, ErrStarting
		}
	}
	return metadata, err
}

// parseServers also takes a listener as server.properties spells it.
func parseServers(list string) ([]string, error) {
	var servers []string
	for _, given := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		server := given
		if _, rest, found := strings.Cut(given, "://"); found {
			server = rest
		}
		host, port, err := net.SplitHostPort(server)
		if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" || number == 0 {
			return nil, failure.Invalid("--bootstrap-server: %.80q is not HOST:PORT, such as localhost:9092", given)
		}
		servers = append(servers, server)
	}
	if len(servers) == 0 {
		return nil, failure.Invalid("--bootstrap-server is empty: give HOST:PORT, such as localhost:9092")
	}
	return servers, nil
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

// ask sends one request within the timeout.
func ask[Response kmsg.Response](ctx context.Context, c *Client, to kmsg.Requestor, request kmsg.Request) (Response, error) {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	response, err := to.Request(ctx, request)
	if err != nil {
		return *new(Response), fmt.Errorf("%s: %w", kmsg.NameForKey(request.Key()), c.explain(ctx, err))
	}
	return response.(Response), nil
}

func text(nullable *string) string {
	if nullable == nil {
		return ""
	}
	return *nullable
}
