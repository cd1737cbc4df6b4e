package live

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

func (p clientProperties) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if enabled := p.get("ssl.enabled.protocols"); enabled != "" && !strings.Contains(enabled, "TLSv1.2") {
		config.MinVersion = tls.VersionTLS13
	} else if enabled != "" && !strings.Contains(enabled, "TLSv1.3") {
		config.MaxVersion = tls.VersionTLS12
	}
	var err error
	if config.RootCAs, err = p.trusted(); err != nil {
		return nil, err
	}
	identities, err := p.identities()
	if err != nil {
		return nil, err
	}
	if len(identities) > 0 {
		config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			// The first is sent even if the broker names other issuers, so that its refusal gives the real cause.
			accepted := slices.IndexFunc(identities,
				func(c *tls.Certificate) bool { return request.SupportsCertificate(c) == nil })
			return identities[max(accepted, 0)], nil
		}
	}
	algorithm, set := p["ssl.endpoint.identification.algorithm"]
	config.InsecureSkipVerify = set && strings.TrimSpace(algorithm) == "" // dialTLS then skips only the check of the host name
	return config, nil
}

// dialTLS verifies a server as Java does: always its chain, and its name unless that is turned off.
// Go can only turn both checks off together, and takes no common name.
func dialTLS(config *tls.Config) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address) // the dial reports a bad one
		own := config.Clone()
		own.ServerName, own.InsecureSkipVerify = host, true
		own.VerifyConnection = func(state tls.ConnectionState) error {
			chain := state.PeerCertificates // never empty for a client
			_, err := chain[0].Verify(x509.VerifyOptions{Roots: config.RootCAs, Intermediates: poolOf(chain[1:])})
			if err == nil && !config.InsecureSkipVerify {
				err = verifyName(chain[0], host)
			}
			if err != nil {
				return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
			}
			return nil
		}
		return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: time.Minute}, Config: own}).DialContext(ctx, network, address)
	}
}

// verifyName lets the common name stand in where a certificate lists no DNS name. It never stands for an IP address.
func verifyName(leaf *x509.Certificate, host string) error {
	named := *leaf
	if len(leaf.DNSNames) == 0 && leaf.Subject.CommonName != "" {
		named.DNSNames = []string{leaf.Subject.CommonName}
	}
	return named.VerifyHostname(host)
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

// trusted returns nil for the system's authorities.
func (p clientProperties) trusted() (*x509.CertPool, error) {
	source, store, err := p.keyStore("ssl.truststore", p.get("ssl.truststore.certificates"), "")
	switch {
	case err != nil || store == nil:
		return nil, err
	case len(store.certificates) == 0 && store.certificateErr != nil:
		return nil, fmt.Errorf("%s: %w", source, store.certificateErr)
	case len(store.certificates) == 0:
		return nil, fmt.Errorf("%s holds no certificate", source)
	}
	return poolOf(store.certificates), nil
}

// identities returns nil if the client has no certificate of its own.
func (p clientProperties) identities() ([]*tls.Certificate, error) {
	inline := p.get("ssl.keystore.key") + p.get("ssl.keystore.certificate.chain")
	source, store, err := p.keyStore("ssl.keystore", inline, p.get("ssl.key.password"))
	if err != nil || store == nil {
		return nil, err
	}
	identities, err := store.identities()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return identities, nil
}

// keyStore reads the PEM text given in the properties, or else the file that they name.
func (p clientProperties) keyStore(prefix, inline, keyPassword string) (source string, store *keyStore, err error) {
	path := p.get(prefix + ".location")
	switch {
	case inline != "" && path != "":
		return "", nil, fmt.Errorf("%s is given both as a file and as PEM text; keep one", prefix)
	case inline != "":
		source = "the PEM text of " + prefix
		store, err = parsePEM(inline, keyPassword)
	case path != "":
		source = prefix + ".location " + path
		store, err = readKeyStore(path, p.get(prefix+".password"), keyPassword)
	}
	if errors.Is(err, errStorePassword) {
		return "", nil, fmt.Errorf("%s: %w; check %s.password", source, err, prefix)
	}
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", source, err)
	}
	return source, store, nil
}

// identities returns each key with its chain. A key that cannot be used matters only if no other can.
func (s *keyStore) identities() (identities []*tls.Certificate, _ error) {
	why := errors.New("it holds no private key")
	for _, key := range s.keys {
		signer, _ := key.(crypto.Signer)
		leaf := slices.IndexFunc(s.certificates, func(c *x509.Certificate) bool {
			public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
			return ok && signer != nil && public.Equal(signer.Public())
		})
		if why = errors.New("it holds no certificate for its private key"); leaf >= 0 {
			identities = append(identities, &tls.Certificate{PrivateKey: key, Certificate: s.chainOf(s.certificates[leaf])})
		}
	}
	if len(identities) == 0 {
		return nil, cmp.Or(s.keyErr, s.certificateErr, why)
	}
	return identities, nil
}

func (s *keyStore) chainOf(c *x509.Certificate) (chain [][]byte) {
	for len(chain) < len(s.certificates) {
		chain = append(chain, c.Raw)
		issuer := slices.IndexFunc(s.certificates,
			func(other *x509.Certificate) bool { return bytes.Equal(other.RawSubject, c.RawIssuer) })
		if issuer < 0 || bytes.Equal(c.RawSubject, c.RawIssuer) {
			break
		}
		c = s.certificates[issuer]
	}
	return chain
}
