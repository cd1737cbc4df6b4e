package live

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/storetest"
)

// forever is a wait that would make a test time out.
const forever = time.Hour

func listen(t *testing.T, serve func(net.Conn)) net.Listener {
	listener := storetest.OK(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener
}

func stoppedServer(t *testing.T) *net.TCPAddr {
	listener := listen(t, nil)
	storetest.Must(t, listener.Close())
	return listener.Addr().(*net.TCPAddr)
}

func fakeBroker(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	cluster := storetest.OK(kfake.NewCluster(append(options, kfake.NumBrokers(1))...))
	t.Cleanup(cluster.Close)
	return cluster
}

func TestConnectWaitsForABrokerThatStartsLater(t *testing.T) {
	t.Parallel()
	address := stoppedServer(t)
	client, err := Connect(t.Context(), Options{
		Servers: address.String(), Timeout: time.Minute, Wait: forever,
		OnWait: func(time.Duration, error) { fakeBroker(t, kfake.Ports(address.Port)) },
	})
	storetest.Must(t, err)
	client.Close()
}

func TestConnectSaysThatItWaitsForASilentServer(t *testing.T) {
	t.Parallel()
	silent := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }).Addr().String()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var said string
	_, err := Connect(ctx, Options{
		Servers: silent, Timeout: forever, Wait: forever,
		OnWait: func(_ time.Duration, cause error) { said = cause.Error(); cancel() },
	})
	if !errors.Is(err, context.Canceled) || said != silent+": no answer yet" {
		t.Errorf("it said %q, and ended with %v", said, err)
	}
}

func TestConnectWaitsBehindAProxyThatHangsUp(t *testing.T) {
	t.Parallel()
	broker := fakeBroker(t).ListenAddrs()[0]
	var connections atomic.Int32
	proxy := listen(t, func(conn net.Conn) {
		if connections.Add(1) <= 6 {
			return
		}
		if behind, err := net.Dial("tcp", broker); err == nil {
			defer behind.Close()
			go func() { _, _ = io.Copy(conn, behind) }()
			_, _ = io.Copy(behind, conn)
		}
	})
	client, err := Connect(t.Context(), Options{Servers: proxy.Addr().String(), Timeout: time.Minute, Wait: forever})
	storetest.Must(t, err)
	client.Close()
}

func TestConnectGivesUpWithTheCause(t *testing.T) {
	t.Parallel()
	for _, options := range []Options{
		{Wait: 200 * time.Millisecond},
		{Wait: forever, WaitAsConfigured: true, CommandConfig: commandConfig(t, "default.api.timeout.ms=200")},
	} {
		options.Servers, options.Timeout = stoppedServer(t).String(), time.Minute
		began := time.Now()
		_, err := Connect(t.Context(), options)
		if waited := time.Since(began); !errors.Is(err, ErrUnreachable) || !strings.Contains(err.Error(), "connection refused") ||
			waited < 200*time.Millisecond {
			t.Errorf("after %v: %v", waited, err)
		}
	}
}

func TestConnectDoesNotWaitOnceItIsTurnedAway(t *testing.T) {
	t.Parallel()
	withPasswords := fakeBroker(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "ann", "right"))
	withPasswords.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		withPasswords.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		return response, nil, true
	})
	withTLS := fakeBroker(t, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{selfSigned("localhost")}}))
	hangsUpOnARequest := listen(t, func(conn net.Conn) { _, _ = conn.Read(make([]byte, 1<<16)) })
	const login = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config=M required username=ann password=wrong;"
	for advice, c := range map[string]struct{ server, properties string }{
		"check sasl.jaas.config":        {withPasswords.ListenAddrs()[0], login},
		"check ssl.truststore.location": {withTLS.ListenAddrs()[0], "security.protocol=SSL"},
		"security.protocol in":          {hangsUpOnARequest.Addr().String(), "security.protocol=SSL"},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		_, err := Connect(ctx, Options{
			Servers: c.server + "," + stoppedServer(t).String(), CommandConfig: commandConfig(t, c.properties),
			Timeout: time.Minute, Wait: forever,
		})
		if cancel(); !errors.Is(err, ErrUnreachable) || !strings.Contains(err.Error(), advice) {
			t.Errorf("want %q, got %v", advice, err)
		}
	}
}

func TestConnectWaitsForANameAsLongAsTheFileSays(t *testing.T) {
	t.Parallel()
	const wait = 300 * time.Millisecond
	file := filepath.Join(t.TempDir(), "client.properties")
	storetest.Must(t, os.WriteFile(file, []byte("bootstrap.resolve.timeout.ms=300"), 0o600))
	began := time.Now()
	// The resolver refuses an empty label by itself, and asks no server.
	_, err := Connect(t.Context(), Options{Servers: "a..b:1", CommandConfig: file, Timeout: forever, Wait: forever})
	if took := time.Since(began); !errors.Is(err, ErrUnreachable) || took < wait {
		t.Errorf("after %v: %v", took, err)
	}
}
