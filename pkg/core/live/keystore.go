package live

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/sha1"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	jks "github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"kdir/pkg/base/textfile"
	"kdir/pkg/base/units"
)

const maxKeyStoreBytes = 16_000_000

var (
	errStorePassword = errors.New("the password is wrong, or the file is damaged")
	errKeyPassword   = errors.New("its private key cannot be decrypted; check ssl.key.password")
)

// keyStore is the content of a trust store or a key store, in any format.
type keyStore struct {
	certificates []*x509.Certificate
	keys         []crypto.PrivateKey
	// keyErr does not matter in a trust store.
	keyErr error
	// certificateErr is about a certificate that Go cannot parse. Java may, so the rest of the store is still used.
	certificateErr error
}

// readKeyStore detects the format from the content and ignores ssl.*.type, as Java too reads PKCS12 under the name JKS.
func readKeyStore(path, password, keyPassword string) (*keyStore, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), maxKeyStoreBytes+1))
	const jksMagic, derSequence = "\xfe\xed\xfe\xed", "\x30"
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxKeyStoreBytes:
		return nil, fmt.Errorf("it is larger than the limit of %s", units.FormatSize(maxKeyStoreBytes))
	case bytes.HasPrefix(data, []byte(jksMagic)):
		return parseJKS(data, password, cmp.Or(keyPassword, password))
	case bytes.Contains(data, []byte("-----BEGIN ")):
		return parsePEM(string(data), keyPassword)
	case bytes.HasPrefix(data, []byte(derSequence)):
		return parsePKCS12(data, password)
	}
	return nil, errors.New("it is not PEM, PKCS12 or JKS")
}

// parsePEM accepts any white space as a line end, since a properties file joins continued lines.
func parsePEM(text, keyPassword string) (*keyStore, error) {
	store := &keyStore{}
	for _, block := range regexp.MustCompile(`(?s)-----BEGIN ([A-Z ]+)-----(.*?)-----END `).FindAllStringSubmatch(text, -1) {
		kind := block[1]
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(block[2]), ""))
		switch {
		case err != nil && strings.Contains(block[2], "ENCRYPTED"):
			store.keyErr, err = errors.New("its key has OpenSSL's old encryption; convert it with openssl pkcs8 -topk8"), nil
		case err != nil:
		case kind == "CERTIFICATE":
			store.addCertificate(der)
		case strings.HasSuffix(kind, "PRIVATE KEY"):
			store.addKey(parsePrivateKey(kind, der, keyPassword))
		}
		if err != nil {
			return nil, fmt.Errorf("its %s is damaged: %w", kind, err)
		}
	}
	return store, nil
}

func parsePrivateKey(kind string, der []byte, password string) (crypto.PrivateKey, error) {
	switch kind {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(der)
	case "ENCRYPTED PRIVATE KEY":
		key, err := pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
		if err != nil {
			return nil, fmt.Errorf(
				"%w; a key encrypted with PBES1 must first be converted with openssl pkcs8 -topk8 -v2 aes256",
				errKeyPassword,
			)
		}
		return key, nil
	}
	return x509.ParsePKCS8PrivateKey(der)
}

func (s *keyStore) addKey(key crypto.PrivateKey, err error) {
	if s.keyErr = cmp.Or(s.keyErr, err); err == nil {
		s.keys = append(s.keys, key)
	}
}

func (s *keyStore) addCertificate(der []byte) {
	if certificate, err := x509.ParseCertificate(der); err == nil {
		s.certificates = append(s.certificates, certificate)
	} else if s.certificateErr == nil {
		s.certificateErr = fmt.Errorf("kdir cannot read one of its certificates: %w", err)
	}
}

func parsePKCS12(data []byte, password string) (*keyStore, error) {
	if trusted, err := pkcs12.DecodeTrustStore(data, password); err == nil {
		return &keyStore{certificates: trusted}, nil
	} else if strings.HasPrefix(err.Error(), "x509: ") { // the library has checked the password by then
		return parseOddTrustStore(data, password, err)
	}
	key, first, others, err := pkcs12.DecodeChain(data, password)
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return nil, errStorePassword
	case err != nil:
		return parseSeveralKeys(data, password)
	}
	return &keyStore{certificates: append([]*x509.Certificate{first}, others...), keys: []crypto.PrivateKey{key}}, nil
}

func parseOddTrustStore(data []byte, password string, oddity error) (*keyStore, error) {
	certificates, err := pkcs12Certificates(data, password)
	if err != nil {
		return nil, fmt.Errorf(
			"kdir cannot read one of its certificates (%w), nor skip it, as %w; copy the store with keytool -importkeystore of Java 17",
			oddity,
			err,
		)
	}
	store := &keyStore{}
	for _, der := range certificates {
		store.addCertificate(der)
	}
	return store, nil
}

func parseSeveralKeys(data []byte, password string) (*keyStore, error) {
	blocks, err := pkcs12.ToPEM(data, password) //nolint:staticcheck // nothing else in the library reads several keys
	store := &keyStore{}
	for _, block := range blocks {
		if block.Type == "CERTIFICATE" {
			store.addCertificate(block.Bytes)
		} else if key, notRSA := x509.ParsePKCS1PrivateKey(block.Bytes); notRSA == nil {
			store.addKey(key, nil)
		} else {
			store.addKey(x509.ParseECPrivateKey(block.Bytes))
		}
	}
	if err != nil {
		return nil, fmt.Errorf(
			"kdir cannot read this PKCS12 file (%w); copy the one key with keytool -importkeystore -srcalias NAME, or use PEM",
			err,
		)
	}
	return store, nil
}

func parseJKS(data []byte, password, keyPassword string) (*keyStore, error) {
	file, store := jks.New(jks.WithOrderedAliases()), &keyStore{}
	// Java skips the final digest when there is no password, which is how trust stores are often read.
	// The library always checks it, so it gets the digest of the empty password, with the format's fixed salt.
	if end := len(data) - sha1.Size; password == "" && end > 0 {
		digest := sha1.Sum(slices.Concat([]byte("Mighty Aphrodite"), data[:end]))
		data = slices.Concat(data[:end], digest[:])
	}
	if err := file.Load(bytes.NewReader(data), []byte(password)); err != nil {
		return nil, errStorePassword
	}
	for _, alias := range file.Aliases() {
		chain, _ := file.GetPrivateKeyEntryCertificateChain(alias) // nil for the other kind of entry
		if trusted, err := file.GetTrustedCertificateEntry(alias); err == nil {
			chain = append(chain, trusted.Certificate)
		} else {
			store.addKey(jksKey(file, alias, keyPassword))
		}
		for _, certificate := range chain {
			store.addCertificate(certificate.Content)
		}
	}
	return store, nil
}

func jksKey(file jks.KeyStore, alias, password string) (crypto.PrivateKey, error) {
	entry, err := file.GetPrivateKeyEntry(alias, []byte(password))
	if err != nil {
		return nil, errKeyPassword
	}
	return x509.ParsePKCS8PrivateKey(entry.PrivateKey)
}
