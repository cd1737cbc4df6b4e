//go:build interop

package interop

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"kdir/interop/internal/kafka"
)

type liveIdentity struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// liveIssue makes a certificate for 127.0.0.1, or an authority if there is no issuer.
func liveIssue(t *testing.T, name string, issuer *liveIdentity) *liveIdentity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(time.Now().UnixNano()),
		Subject:               pkix.Name{CommonName: name},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(time.Hour),
		BasicConstraintsValid: true,
		IsCA:                  issuer == nil,
	}
	if issuer == nil {
		issuer = &liveIdentity{template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, key.Public(), issuer.key)
	must(t, err)
	certificate, err := x509.ParseCertificate(der)
	must(t, err)
	return &liveIdentity{certificate, key}
}

func (id *liveIdentity) certificatePEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.certificate.Raw}))
}

func (id *liveIdentity) keyPEM(t *testing.T, password string) string {
	block := &pem.Block{Type: "PRIVATE KEY"}
	if password != "" {
		block.Type = "ENCRYPTED PRIVATE KEY"
	}
	var err error
	block.Bytes, err = pkcs8.MarshalPrivateKey(id.key, []byte(password), nil)
	must(t, err)
	return string(pem.EncodeToMemory(block))
}

// liveKeyStores writes the files that the cases name. Java's keytool writes the JKS and PKCS12 ones.
func liveKeyStores(t *testing.T, dir string) (authority, client *liveIdentity) {
	authority = liveIssue(t, "authority", nil)
	broker := liveIssue(t, "broker", authority)
	client = liveIssue(t, "client", authority)
	stranger := liveIssue(t, "stranger", nil)
	seed, err := pkcs12.Modern.Encode(client.key, client.certificate, []*x509.Certificate{authority.certificate}, "hunter2-store")
	must(t, err)
	for name, content := range map[string]string{
		"ca.pem": authority.certificatePEM(), "broker.pem": broker.keyPEM(t, "") + broker.certificatePEM(), "seed.p12": string(seed),
		"client.pem": client.certificatePEM() + client.keyPEM(t, "hunter2-key"), "stranger.pem": stranger.keyPEM(t, "") + stranger.certificatePEM(),
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	const convert = "-importkeystore -srckeystore seed.p12 -srcstorepass hunter2-store -srcalias 1 -deststorepass hunter2-store "
	for _, line := range []string{
		"-importcert -file ca.pem -storepass hunter2-store -storetype JKS -keystore trust.jks",
		"-importcert -file ca.pem -storepass hunter2-store -storetype PKCS12 -keystore trust.p12",
		convert + "-deststoretype JKS -destkeystore client.jks -destkeypass hunter2-key",
		"-genkeypair -alias 0-other -keyalg EC -dname CN=other -storepass hunter2-store -keystore several.p12",
		convert + "-deststoretype PKCS12 -destkeystore several.p12",
		convert + "-deststoretype PKCS12 -destkeystore client.p12",
	} {
		keytool := exec.CommandContext(
			t.Context(),
			"keytool",
			append(strings.Fields(line), "-noprompt", "-J-XX:TieredStopAtLevel=1")...)
		keytool.Dir = dir
		kafka.Run(t, keytool).OK()
	}
	return authority, client
}

// serveToken gives an unsigned token, which Kafka's default validator takes.
func serveToken(w http.ResponseWriter, r *http.Request) {
	if _, secret, _ := r.BasicAuth(); secret != "hunter2-oauth" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":"app","exp":%d}`, time.Now().Add(time.Hour).Unix())
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"access_token":"%s.%s."}`, encode([]byte(`{"alg":"none"}`)), encode(claims))
}

func TestLiveSecurity(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	authority, client := liveKeyStores(t, dir)
	node := kafka.Format(t, kafka.V4)
	listen := func() string { return fmt.Sprint("127.0.0.1:", kafka.FreePort(t)) }
	mutual, saslTLS, saslPlain, closed := listen(), listen(), listen(), listen()
	node.Set(
		fmt.Sprintf("listeners=%s,SSL://%s,SASL_SSL://%s,SASL_PLAINTEXT://%s", node.Property("listeners"), mutual, saslTLS,
			saslPlain),
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT",
		"ssl.keystore.type=PEM",
		"ssl.keystore.location="+dir+"/broker.pem",
		"ssl.truststore.type=PEM",
		"ssl.truststore.location="+dir+"/ca.pem",
		"listener.name.ssl.ssl.client.auth=required",
		"listener.name.sasl_ssl.sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512",
		"listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
		"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
		"listener.name.sasl_plaintext.sasl.enabled.mechanisms=PLAIN,OAUTHBEARER",
		"listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;",
		`listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="hunter2 \\"x;";`,
	)
	// One credential is there before the first start, and the other comes through the broker.
	const password = `=[password=hunter2 "x;]`
	node.Kdir("configs", "alter", "--user", "ann", "--add-config", "SCRAM-SHA-256"+password).OK()
	node.Start()
	node.CreateTopic("t", 1)
	liveKdir(t, node.Addr, "", "configs", "alter", "--user", "ann", "--add-config", "SCRAM-SHA-512"+password).OK()
	tokens := httptest.NewServer(http.HandlerFunc(serveToken))
	defer tokens.Close()
	must(t, os.WriteFile(dir+"/secrets", []byte("oauth=hunter2-oauth\n"), 0o600))
	oauth := "security.protocol=SASL_PLAINTEXT | sasl.mechanism=OAUTHBEARER | sasl.oauthbearer.token.endpoint.url=" + tokens.URL +
		` | sasl.jaas.config=M required clientId="app" clientSecret="${file:DIR/secrets:oauth}";`
	run := func(server, properties string, args ...string) kafka.Result {
		file := filepath.Join(t.TempDir(), "client.properties")
		must(t, os.WriteFile(file, []byte(strings.NewReplacer("DIR", dir, " | ", "\n").Replace(properties)), 0o600))
		result := liveKdir(t, server, "a record\n", append(args, "--command-config", file, "--topic", "t")...)
		if strings.Contains(result.Stdout+result.Stderr, "hunter2") {
			t.Errorf("a secret is in: %s%s", result.Stdout, result.Stderr)
		}
		return result
	}
	const (
		login     = ` | sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="ann" password="hunter2 \\"x;";`
		trustPEM  = " | ssl.truststore.type=PEM | ssl.truststore.location=DIR/ca.pem"
		scram     = "security.protocol=SASL_SSL | sasl.mechanism=SCRAM-SHA-512" + login
		keyPEM    = " | ssl.keystore.location=DIR/client.pem | ssl.key.password=hunter2-key"
		passwords = " | ssl.truststore.password=hunter2-store | ssl.keystore.password=hunter2-store"
	)
	inline := func(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", " \\\n  ") }
	byName := strings.Replace(saslTLS, "127.0.0.1", "localhost", 1)
	accepted := [][2]string{
		{saslTLS, scram + trustPEM},
		{saslTLS, "security.protocol=sasl_ssl | sasl.mechanism=SCRAM-SHA-256 | ssl.truststore.location=DIR/trust.jks" + login},
		{byName, scram + trustPEM + " | ssl.endpoint.identification.algorithm="},
		{saslPlain, "security.protocol=SASL_PLAINTEXT | sasl.mechanism=PLAIN" + login},
		{saslPlain, oauth},
		{mutual, "security.protocol=SSL" + trustPEM + keyPEM},
		{
			mutual,
			"security.protocol=SSL | ssl.truststore.location=DIR/trust.p12 | ssl.keystore.location=DIR/several.p12" + passwords,
		},
		{
			mutual,
			"security.protocol=SSL | ssl.truststore.location=DIR/trust.p12 | ssl.keystore.location=DIR/client.p12" + passwords,
		},
		{
			mutual,
			"security.protocol=SSL | ssl.truststore.location=DIR/trust.jks | ssl.keystore.location=DIR/client.jks | ssl.key.password=hunter2-key" + passwords,
		},
		{mutual, "security.protocol=SSL | ssl.truststore.certificates=" + inline(authority.certificatePEM()) +
			" | ssl.keystore.certificate.chain=" + inline(client.certificatePEM()) + " | ssl.keystore.key=" + inline(client.keyPEM(t, ""))},
	}
	for _, c := range accepted {
		// The broker learns of a new user a moment after the controller.
		kafka.Eventually(t, c[1], func() error {
			if result := run(c[0], c[1], "topics", "describe"); result.Code != 0 {
				return fmt.Errorf("%s", result.Stderr)
			}
			return nil
		})
		run(c[0], c[1], "records", "append").OK()
	}
	if end := node.Offsets("t")[0].End; end != int64(len(accepted)) {
		t.Errorf("%d records arrived", end)
	}

	for _, c := range []struct {
		server, properties string
		code               int
		says               string
	}{
		{saslTLS, strings.Replace(scram, "hunter2", "hunter22", 1) + trustPEM, 1, "check sasl.jaas.config"},
		{saslTLS, "security.protocol=SASL_SSL | sasl.mechanism=PLAIN" + login + trustPEM, 1, "check sasl.mechanism"},
		{saslTLS, scram, 1, "check ssl.truststore.location"},
		{byName, scram + trustPEM, 1, "use a name that the certificate has"},
		{byName, scram + " | ssl.truststore.location=DIR/stranger.pem | ssl.endpoint.identification.algorithm=", 1, "unknown authority"},
		{saslPlain, strings.Replace(oauth, "}", "}x", 1), 1, "check the client's id, secret and scope"},
		{saslPlain, "", 1, "security.protocol"},
		{mutual, "", 1, "security.protocol"},
		{node.Addr, "security.protocol=SSL" + trustPEM, 1, "security.protocol"},
		{mutual, "security.protocol=SSL" + trustPEM, 1, "ssl.keystore.location"},
		{mutual, "security.protocol=SSL | ssl.keystore.location=DIR/stranger.pem" + trustPEM, 1, "ssl.keystore.location"},
		{mutual, "security.protocol=SSL | ssl.keystore.location=DIR/client.p12 | ssl.keystore.password=hunter2", 2, "check ssl.keystore.password"},
		{mutual, "security.protocol=SSL | ssl.truststore.location=DIR/trust.jks | ssl.truststore.password=hunter2", 2, "check ssl.truststore.password"},
		{mutual, "security.protocol=SSL | ssl.keystore.location=DIR/client.jks" + passwords, 2, "check ssl.key.password"},
		{mutual, "security.protocol=SSL | ssl.keystore.location=DIR/trust.p12" + passwords, 2, "no private key"},
	} {
		if result := run(c.server, c.properties, "topics",
			"list"); result.Code != c.code || !strings.Contains(result.Stderr, c.says) ||
			strings.Count(result.Stderr, "\n") != 1 {
			t.Errorf("%s: exit %d, want %d and one line with %q: %s", c.properties, result.Code, c.code, c.says, result.Stderr)
		}
	}

	liveWant(t, run(closed, "", "topics", "list", "--timeout", "1s").Exits(1).Stderr, "connection refused")
	node.Signal(syscall.SIGSTOP)
	liveWant(t, run(node.Addr, "", "topics", "list", "--timeout", "1s").Exits(1).Stderr, "no answer within 1s")
}
