package live

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"kdir/store/storetest"
)

func TestProvidersFillInValues(t *testing.T) {
	t.Setenv("KDIR_TEST_USER", "ann")
	secrets := commandConfig(t, "\ufeffpassword = p:w\r\n")
	p := clientProperties{
		"sasl.jaas.config": `M required username="${env:KDIR_TEST_USER}" password="${file:` + secrets + `:password}";`,
		"ssl.key.password": "${not:a provider}",
	}
	if err := p.resolve(); err != nil || p["sasl.jaas.config"] != `M required username="ann" password="p:w";` ||
		p["ssl.key.password"] != "${not:a provider}" {
		t.Errorf("got %q, %v", p, err)
	}
}

func TestOAuthSendsTheTokenAndShowsNoSecret(t *testing.T) {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		if id != "app" || secret != "hunter2" || r.FormValue("grant_type") != "client_credentials" ||
			r.FormValue("scope") != "kafka" {
			http.Error(w, "bad secret "+secret+r.FormValue("client_secret"), http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"the-token","expires_in":600}`)
	}))
	defer endpoint.Close()
	login := func(secret string) (string, error) {
		p := clientProperties{
			tokenURLKey:        endpoint.URL,
			"sasl.jaas.config": `M required clientId="app" clientSecret="` + secret + `" scope="kafka" extension_pool="p1";`,
		}
		_, first, err := storetest.OK(p.oauth()).Authenticate(t.Context(), "broker")
		return string(first), err
	}
	if first, err := login("hunter2"); err != nil || first != "n,,\x01auth=Bearer the-token\x01pool=p1\x01\x01" {
		t.Errorf("sent %q, %v", first, err)
	}
	if _, err := login("hunter3"); err == nil || !strings.Contains(err.Error(), "401") ||
		strings.Contains(err.Error(), "hunter3") {
		t.Errorf("a wrong secret gives %v", err)
	}
}

func selfSigned(commonName string, dnsNames ...string) tls.Certificate {
	key := storetest.OK(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: commonName},
		DNSNames:     dnsNames,
		NotAfter:     time.Now().Add(time.Hour),
	}
	der := storetest.OK(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: storetest.OK(x509.ParseCertificate(der))}
}

func TestACommonNameIsVerifiedAsInJava(t *testing.T) {
	for name, c := range map[string]struct {
		served    tls.Certificate
		host      string
		untrusted bool
		connects  bool
	}{
		"the common name alone":   {served: selfSigned("localhost"), host: "localhost", connects: true},
		"another common name":     {served: selfSigned("other"), host: "localhost"},
		"DNS names come first":    {served: selfSigned("localhost", "other"), host: "localhost"},
		"never for an IP address": {served: selfSigned("127.0.0.1"), host: "127.0.0.1"},
		"an unknown issuer":       {served: selfSigned("localhost"), host: "localhost", untrusted: true},
	} {
		server := httptest.NewUnstartedServer(nil)
		server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{c.served}}, log.New(io.Discard, "", 0)
		server.StartTLS()
		trusted := c.served
		if c.untrusted {
			trusted = selfSigned("localhost")
		}
		_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
		conn, err := dialTLS(
			&tls.Config{RootCAs: poolOf([]*x509.Certificate{trusted.Leaf})},
		)(t.Context(), "tcp4", net.JoinHostPort(c.host, port))
		if _, refused := errors.AsType[*tls.CertificateVerificationError](err); c.connects != (err == nil) ||
			c.connects == refused {
			t.Errorf("%s: %v", name, err)
		}
		if err == nil {
			_ = conn.Close()
		}
		server.Close()
	}
}
