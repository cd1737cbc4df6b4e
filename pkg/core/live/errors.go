package live

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/base/units"
)

// causeOf distinguishes the timeout of a context from an interruption.
func causeOf(ctx context.Context, err error) error {
	if cause, isExpired := errors.AsType[expired](context.Cause(ctx)); isExpired && errors.Is(err, context.Canceled) {
		return cause.error
	}
	return err
}

func (c *Client) explain(ctx context.Context, err error) error {
	return explain(causeOf(ctx, err), c.timeout)
}

// explain shortens a failure of the network to its cause.
func explain(err error, timeout time.Duration) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("no answer within %s (--timeout)", units.FormatDuration(timeout))
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			return errno
		}
		return dial.Err
	}
	if hasLeft(err) {
		return ErrBrokerLeft
	}
	return err
}

// tlsRefusals are what Java may accept and Go does not, each with a fix that suits both. Go identifies them only by the text of its errors.
var tlsRefusals = []struct{ sign, advice string }{
	{
		"insecure algorithm",
		"a certificate in the chain is signed with SHA-1 or MD5: reissue it with SHA-256 (keytool -sigalg SHA256withRSA)",
	},
	{
		"parent certificate cannot sign",
		"the issuer is not marked as a CA: reissue it with keytool -ext bc:c -ext ku:c=keyCertSign",
	},
	{"not authorized to sign other", "the issuer is not marked as a CA: reissue it with keytool -ext bc:c -ext ku:c=keyCertSign"},
	{"incompatible key usage", "reissue the broker's certificate with keytool -ext eku=serverAuth,clientAuth"},
	{"unsupported public key", "reissue the broker's key as RSA or EC (keytool -keyalg RSA)"},
	{
		"protocol version",
		"the listener takes only TLS 1.1 or older, or not the version in ssl.enabled.protocols: give both TLSv1.2 and TLSv1.3",
	},
	{
		"tls: handshake failure",
		"the broker may need a client certificate (ssl.keystore.location), or shares no cipher suite: give it an RSA or EC key, and an ECDHE suite in ssl.cipher.suites",
	},
}

// remedy returns the next step after a failure to connect.
func remedy(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	remote, _ := errors.AsType[*net.OpError](err)
	for _, known := range tlsRefusals {
		if strings.Contains(err.Error(), known.sign) {
			return "; " + known.advice
		}
	}
	switch {
	case errors.Is(err, errNoToken), errors.Is(err, ErrStarting), errors.Is(err, errNoController):
		return ""
	case errors.As(err, new(x509.HostnameError)):
		return "; use a name that the certificate has, or reissue it with this one among its subject alternative names"
	case untrusted:
		return "; check ssl.truststore.location in --command-config, and that the certificate names this host"
	case remote != nil && remote.Op == "remote error":
		return "; check ssl.keystore.location in --command-config"
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return "; check sasl.jaas.config in --command-config"
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return "; check sasl.mechanism in --command-config"
	case remote != nil && remote.Op == "dial",
		unresolved,
		errors.Is(err, os.ErrDeadlineExceeded),
		errors.Is(err, context.DeadlineExceeded):
		return "; check the address, and that the broker runs"
	case errors.Is(err, kerr.IllegalSaslState),
		!errors.As(err, new(*kerr.Error)): // connected, but got no answer in Kafka's protocol
		return " (security.protocol in --command-config must be the listener's)"
	}
	return ""
}

// Refusal is an error code in a broker's answer. It wraps the code's *kerr.Error.
type Refusal struct {
	Code    *kerr.Error
	Message string // the broker's own words, or the code's usual ones
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%s (%s)", strings.TrimSuffix(r.Message, "."), r.Code.Message)
}

func (r *Refusal) Unwrap() error { return r.Code }

// refusal returns nil for the code 0.
func refusal(code int16, message *string) error {
	known := kerr.TypedErrorForCode(code)
	if known == nil {
		return nil
	}
	if text(message) == "" {
		message = &known.Description
	}
	return &Refusal{known, *message}
}
