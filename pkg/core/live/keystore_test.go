package live

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	jks "github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"kdir/store/storetest"
)

const storePassword = "changeit"

// oddCertificate has a key on a curve that Go does not know.
func oddCertificate() *x509.Certificate {
	const p256, p192 = "\x2a\x86\x48\xce\x3d\x03\x01\x07", "\x2a\x86\x48\xce\x3d\x03\x01\x01"
	return &x509.Certificate{Raw: bytes.Replace(selfSigned("odd").Leaf.Raw, []byte(p256), []byte(p192), 1)}
}

func trustStores(t *testing.T, certificates ...*x509.Certificate) map[string][]byte {
	var asPEM, asJKS bytes.Buffer
	file := jks.New()
	for i, c := range certificates {
		storetest.Must(t, pem.Encode(&asPEM, &pem.Block{Type: "CERTIFICATE", Bytes: c.Raw}))
		entry := jks.TrustedCertificateEntry{Certificate: jks.Certificate{Type: "X509", Content: c.Raw}}
		storetest.Must(t, file.SetTrustedCertificateEntry(strings.Repeat("a", i+1), entry))
	}
	storetest.Must(t, file.Store(&asJKS, []byte(storePassword)))
	return map[string][]byte{
		"PEM":    asPEM.Bytes(),
		"JKS":    asJKS.Bytes(),
		"PKCS12": storetest.OK(pkcs12.Modern2023.EncodeTrustStore(certificates, storePassword)),
	}
}

func trustedIn(t *testing.T, store []byte, password string) (*x509.CertPool, error) {
	return clientProperties{
		"ssl.truststore.location": commandConfig(t, string(store)),
		"ssl.truststore.password": password,
	}.trusted()
}

func TestOneOddCertificateDoesNotRejectATrustStore(t *testing.T) {
	good := selfSigned("good").Leaf
	for format, store := range trustStores(t, oddCertificate(), good) {
		if pool, err := trustedIn(t, store, storePassword); err != nil || !pool.Equal(poolOf([]*x509.Certificate{good})) {
			t.Errorf("%s: %v", format, err)
		}
		if _, err := trustedIn(t, store, "wrong"); err == nil && format != "PEM" {
			t.Errorf("%s opens with a wrong password", format)
		}
	}
	// An empty pool must not pass for the system's authorities.
	for format, store := range trustStores(t, oddCertificate()) {
		if _, err := trustedIn(t, store, storePassword); err == nil || !strings.Contains(err.Error(), "elliptic curve") {
			t.Errorf("%s with no usable certificate: %v", format, err)
		}
	}
}

// The setting for this is in go.mod.
func TestANegativeSerialNumberIsTakenAsInJava(t *testing.T) {
	const versionAndSerial = "\xa0\x03\x02\x01\x02\x02\x01"
	store := &keyStore{}
	store.addCertificate(
		bytes.Replace(selfSigned("ca").Leaf.Raw, []byte(versionAndSerial+"\x01"), []byte(versionAndSerial+"\xfb"), 1),
	)
	if len(store.certificates) != 1 || store.certificates[0].SerialNumber.Int64() != -5 {
		t.Errorf("got %v, %v", store.certificates, store.certificateErr)
	}
}

func FuzzPKCS12Certificates(f *testing.F) {
	certificates := []*x509.Certificate{oddCertificate()}
	f.Add(storetest.OK(pkcs12.Modern2023.WithIterations(1).EncodeTrustStore(certificates, "")))
	f.Add(storetest.OK(pkcs12.Passwordless.EncodeTrustStore(certificates, "")))
	f.Fuzz(func(t *testing.T, data []byte) {
		found, _ := pkcs12Certificates(data, "")
		if size := len(bytes.Join(found, nil)); size > len(data) {
			t.Errorf("%d bytes of certificates in a file of %d", size, len(data))
		}
	})
}
