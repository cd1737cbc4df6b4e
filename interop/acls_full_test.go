//go:build interop && full

package interop

import (
	"crypto/tls"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"kdir/interop/internal/kafka"
)

func TestABakedNodeServesEachKindOfListener(t *testing.T) {
	t.Parallel()
	keyStore := filepath.Join(t.TempDir(), "broker.p12")
	kafka.Run(t, exec.CommandContext(t.Context(), "keytool", "-genkeypair", "-keyalg", "EC", "-dname", "CN=localhost",
		"-storepass", "unguessed", "-keystore", keyStore)).OK()
	overTLS := kgo.DialTLSConfig(&tls.Config{InsecureSkipVerify: true}) // the certificate is the test's own
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		dir := filepath.Join(t.TempDir(), "baked")
		args := []string{"topics", "create", "--log-dir", dir, "--topic", "t"}
		for _, setting := range []string{
			"listeners=INTERNAL://127.0.0.1:14911,SASL_PLAINTEXT://127.0.0.1:14912,SSL://127.0.0.1:14913,SASL_SSL_HOST://127.0.0.1:14914",
			"controller.quorum.voters=1@127.0.0.1:14915",
			"ssl.keystore.location=" + keyStore, "ssl.keystore.password=unguessed", "ssl.keystore.type=PKCS12",
			`listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_bob="bob";`,
		} {
			args = append(args, "--override", setting)
		}
		kafka.Kdir(t, args...).OK()
		node := kafka.OpenAsIs(t, v, filepath.Join(dir, "server.properties"))
		node.Kdir("configs", "alter", "--user", "ann", "--add-config", "SCRAM-SHA-256=[password=ann]").OK()
		node.Start()
		for _, way := range []struct {
			port    string
			options []kgo.Opt
		}{
			{"14911", nil},
			{"14912", []kgo.Opt{scramLogin("ann")}},
			{"14912", []kgo.Opt{kgo.SASL(plain.Auth{User: "bob", Pass: "bob"}.AsMechanism())}},
			{"14913", []kgo.Opt{overTLS}},
			{"14914", []kgo.Opt{overTLS, scramLogin("ann")}},
		} {
			client := node.Client(append(way.options, kgo.SeedBrokers("127.0.0.1:"+way.port))...)
			must(t, client.ProduceSync(node.Context(), &kgo.Record{Topic: "t"}).FirstErr())
			client.Close()
		}
		// There is no authorizer: a released script works, and what asks for ACLs says why there are none.
		kafka.Kdir(t, "topics", "export", "--bootstrap-server", node.Addr).OK()
		for _, line := range []string{"acls list", "acls add --topic t --allow-principal User:ann --yes", "topics export --acls"} {
			refused := kafka.Kdir(t, append(strings.Fields(line), "--bootstrap-server", node.Addr)...).Exits(1)
			if !strings.Contains(refused.Stderr, "has no authorizer") {
				t.Errorf("%s: %s", line, refused.Stderr)
			}
		}
		node.Stop()
		node.CheckLog()
	})
}

// A broker hides the value of allow.everyone.if.no.acl.found, and kdir depends on its listing the key.
func TestKdirAsksBeforeItClosesOrOpensAResource(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		c, addr := kafka.StartWithACLs(t, v, 1, []string{"ann"}, "allow.everyone.if.no.acl.found=true")
		c.CreateTopic("t", 1)
		as := func(user, line string) kafka.Result {
			login := []string{"--bootstrap-server", addr, "--command-config", kafka.LoginFile(t, user)}
			return kafka.Kdir(t, append(strings.Fields(line), login...)...)
		}
		for _, step := range []struct {
			line, question string
			annExits       int
		}{
			{"acls add --topic t --allow-principal User:bob", "loses access to topic t", 1},
			{"acls remove --topic t", "Everyone may then do everything on topic t", 0},
		} {
			if said := as("admin", step.line).Exits(1).Stderr; !strings.Contains(said, step.question) {
				t.Errorf("%s: %s", step.line, said)
			}
			as("admin", step.line+" --yes").OK()
			as("ann", "configs describe --topic t").Exits(step.annExits)
		}
	})
}
