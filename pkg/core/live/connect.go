package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/pace"
)

// ErrUnreachable means that no server answered, or let this client in.
var ErrUnreachable = errors.New("cannot connect")

// Options say where a cluster is.
type Options struct {
	// Servers is a list of HOST:PORT, separated by commas.
	Servers string
	// Controllers is set if the servers are KRaft controllers. They answer only about configs.
	Controllers bool
	// CommandConfig is the path of a file of Kafka's client properties, or "".
	CommandConfig string
	Timeout       time.Duration
	// Wait is how long to keep trying servers that are not up yet. Zero tries each once.
	Wait time.Duration
	// WaitAsConfigured lets default.api.timeout.ms in CommandConfig replace Wait.
	WaitAsConfigured bool
	// AwaitRestart lets a later request wait for Timeout if every broker has gone down.
	AwaitRestart bool
	// OnWait, if set, is called once, when the wait has become noticeable.
	OnWait func(limit time.Duration, cause error)
	// Pacer, if set, is charged for the records that are fetched.
	Pacer *pace.Pacer
}

const (
	noticeableWait = 2 * time.Second
	// noticeableSilence is longer, since a server that is only slow has not failed yet.
	noticeableSilence = 5 * time.Second
	// proxyHangUp is the time within which a proxy closes a connection that it cannot pass on.
	proxyHangUp = time.Second
)

// Connect returns once one of the servers has answered. It does not wait after a server has turned the client away.
func Connect(ctx context.Context, options Options) (*Client, error) {
	servers, err := parseServers(options.Servers)
	if err != nil {
		return nil, err
	}
	file, err := readCommandConfig(options.CommandConfig)
	if err != nil {
		return nil, err
	}
	if options.WaitAsConfigured && file.apiTimeout > 0 {
		options.Wait, options.Timeout = file.apiTimeout, min(options.Timeout, file.apiTimeout)
	}
	// All at once, so that a server which hangs does not use up the timeout of the others.
	racing, stop := context.WithCancel(ctx)
	defer stop()
	b := &bootstrap{Options: options, security: file.options, resolveWait: file.resolveWait, began: time.Now()}
	b.waiting, b.stopWaiting = context.WithTimeout(racing, options.Wait)
	defer b.stopWaiting()
	type attempt struct {
		client *Client
		err    error
	}
	attempts := make(chan attempt)
	for _, server := range servers {
		go func() {
			client, err := b.await(racing, server)
			select {
			case attempts <- attempt{client, err}:
			case <-racing.Done():
				client.Close()
			}
		}()
	}
	var causes []string
	for silence := time.After(noticeableSilence); len(causes) < len(servers); {
		select {
		case <-silence:
			b.announce(fmt.Errorf("%s: no answer yet", strings.Join(servers, ", ")))
		case next := <-attempts:
			if next.err == nil {
				next.client.pacer = cmp.Or(options.Pacer, new(pace.Pacer))
				next.client.home.awaitsRestart = options.AwaitRestart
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

// bootstrap is one call of Connect, shared by the attempts on all its servers.
type bootstrap struct {
	Options
	security []kgo.Opt
	began    time.Time
	// resolveWait is how long a host name may take to appear, as that of a container does.
	resolveWait time.Duration
	// No attempt is repeated once waiting has ended, but one that is under way may finish.
	waiting     context.Context
	stopWaiting func()
	announced   sync.Once
}

// await tries one server until it answers, turns the client away, or the wait is over.
func (b *bootstrap) await(ctx context.Context, server string) (*Client, error) {
	listens := false
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		c, cause := b.connectTo(ctx, server)
		if cause == nil {
			return c, nil
		}
		err := fmt.Errorf("%s: %w%s", server, explain(cause, b.Timeout), remedy(cause))
		switch {
		case errors.As(cause, new(*net.DNSError)) && time.Since(b.began) >= b.resolveWait:
			return nil, err // Kafka's client, too, skips a name that does not resolve
		case isNotUp(cause):
			listens = false
		case isHangUp(cause) && !listens:
			// A broker hangs up on another security protocol, and a container's published port while nothing is behind it.
			listens = keepsConnectionOpen(b.waiting, server)
		default:
			b.stopWaiting()
			return nil, err
		}
		if !Pause(b.waiting, pause) {
			return nil, err
		}
		if !listens && time.Since(b.began) > noticeableWait {
			b.announce(fmt.Errorf("%s: %w", server, explain(cause, b.Timeout)))
		}
	}
}

// announce reports the first cause of a wait that is still going on.
func (b *bootstrap) announce(cause error) {
	if b.OnWait != nil && b.waiting.Err() == nil {
		b.announced.Do(func() { b.OnWait(b.Wait, cause) })
	}
}

// isNotUp reports whether a failure is one that a broker gives before it is ready. A token endpoint may be starting too.
func isNotUp(err error) bool {
	failed, _ := errors.AsType[*net.OpError](err)
	return failed != nil && failed.Op == "dial" || errors.Is(err, ErrStarting) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

func isHangUp(err error) bool {
	return slices.ContainsFunc([]error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE},
		func(sign error) bool { return errors.Is(err, sign) })
}

// keepsConnectionOpen reports whether a server waits for a client that sends nothing, as a broker does.
func keepsConnectionOpen(ctx context.Context, server string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", server)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(proxyHangUp)) // if that fails, so does the read
	_, err = conn.Read(make([]byte, 1))
	return !isHangUp(err)
}

// connectTo makes one attempt.
func (b *bootstrap) connectTo(ctx context.Context, server string) (_ *Client, err error) {
	c := &Client{timeout: b.Timeout, options: append([]kgo.Opt{
		kgo.SeedBrokers(server),
		kgo.ClientID("kdir"),
		kgo.DisableClientMetrics(),
		kgo.DialTimeout(b.Timeout),
		kgo.RequestTimeoutOverhead(min(max(b.Timeout, time.Second), 15*time.Minute)),
		kgo.MetadataMinAge(50 * time.Millisecond),
		// The retries end first, so that the cause is reported and not merely the timeout.
		kgo.RetryTimeout(b.Timeout / 2),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return 25 * time.Millisecond << min(tries, 4) }),
	}, b.security...)}
	c.options = append(c.options, kgo.WithHooks(&c.throttle))
	if c.kafka, err = kgo.NewClient(c.options...); err != nil {
		return nil, err
	}
	c.home = &home{brokers: c.kafka.SeedBrokers()[:1:1]}
	ctx, cancel := c.bound(ctx)
	defer cancel()
	if b.Controllers {
		err = c.findControllers(ctx)
	} else {
		err = c.findBrokers(ctx)
	}
	if err != nil {
		c.Close()
		return nil, causeOf(ctx, err)
	}
	return c, nil
}

// findBrokers discards an answer without brokers, as Kafka's own client does.
func (c *Client) findBrokers(ctx context.Context) error {
	metadata, err := metadataOf(nil).RequestWith(ctx, c.home)
	for err == nil && len(metadata.Brokers) == 0 {
		Pause(ctx, startPause)
		if metadata, err = metadataOf(nil).RequestWith(ctx, c.home); ctx.Err() != nil {
			return ErrStarting
		}
	}
	if err != nil {
		return err
	}
	c.ClusterID = text(metadata.ClusterID)
	for _, b := range metadata.Brokers {
		c.up = append(c.up, Broker{ID: b.NodeID, Rack: text(b.Rack)})
		if len(metadata.Brokers) > 1 {
			c.home.brokers = append(c.home.brokers, c.kafka.Broker(int(b.NodeID)))
		}
	}
	return nil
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
