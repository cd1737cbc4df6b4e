package live

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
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
	identity, err := p.identity()
	if err != nil {
		return nil, err
	}
	if identity != nil {
		// Sent even if the broker names other issuers, so that its refusal gives the real cause.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return identity, nil }
	}
	if algorithm, set := p["ssl.endpoint.identification.algorithm"]; set && strings.TrimSpace(algorithm) == "" {
		// Go can only turn all checks off, so that of the chain is put back.
		config.InsecureSkipVerify, config.VerifyConnection = true, verifyChain(config.RootCAs)
	}
	return config, nil
}

func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		chain := state.PeerCertificates // never empty for a client
		if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: poolOf(chain[1:])}); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
		}
		return nil
	}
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
	case len(store.certificates) == 0:
		return nil, fmt.Errorf("%s holds no certificate", source)
	}
	return poolOf(store.certificates), nil
}

// identity returns nil if the client has no certificate of its own.
func (p clientProperties) identity() (*tls.Certificate, error) {
	inline := p.get("ssl.keystore.key") + p.get("ssl.keystore.certificate.chain")
	source, store, err := p.keyStore("ssl.keystore", inline, p.get("ssl.key.password"))
	if err != nil || store == nil {
		return nil, err
	}
	identity, err := store.identity()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return identity, nil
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

// identity puts the key's own certificate first, wherever the store has it.
func (s *keyStore) identity() (*tls.Certificate, error) {
	if s.keyErr != nil {
		return nil, s.keyErr
	}
	key, ok := s.key.(crypto.Signer)
	if !ok {
		return nil, errors.New("it holds no private key")
	}
	leaf := slices.IndexFunc(s.certificates, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(key.Public())
	})
	if leaf < 0 {
		return nil, errors.New("it holds no certificate for its private key")
	}
	identity := &tls.Certificate{PrivateKey: key, Certificate: [][]byte{s.certificates[leaf].Raw}}
	for _, other := range slices.Delete(slices.Clone(s.certificates), leaf, leaf+1) {
		identity.Certificate = append(identity.Certificate, other.Raw)
	}
	return identity, nil
}
