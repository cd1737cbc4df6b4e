package live

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
)

func TestJAASOptions(t *testing.T) {
	for entry, password := range map[string]string{
		`a.b.PlainLoginModule required username="ann" password="p w;=";`:      "p w;=",
		`a.b.PlainLoginModule   Required username = 'ann' password='p"w' ;`:   `p"w`,
		`a.b.PlainLoginModule required password="p\"\\\tw" username=ann`:      "p\"\\\tw",
		`a.b.PlainLoginModule optional username=ann password=p-w_1 debug=no;`: "p-w_1",
	} {
		if options, err := parseJAAS(entry, "username", "password"); err != nil || options["username"] != "ann" ||
			options["password"] != password {
			t.Errorf("%s: got %q, %v", entry, options, err)
		}
	}
}

func FuzzJAAS(f *testing.F) {
	f.Add(`a.B required username="a\"" password='b\\';`)
	f.Fuzz(func(t *testing.T, entry string) {
		if options, err := parseJAAS(entry, "username", "password"); err == nil &&
			(options["username"] == "" || options["password"] == "") {
			t.Errorf("accepted %q", options)
		}
	})
}

func commandConfig(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "client.properties")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestABadCommandConfigNamesTheCauseAndNoSecret(t *testing.T) {
	const plain = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n"
	for content, want := range map[string]string{
		"security.protocol=SASL_SSL":                             "mechanism GSSAPI, Kafka's default, is not supported",
		"security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER": "OAUTHBEARER needs sasl.oauthbearer.token.endpoint.url",
		"\ufeffsecurity.protocol = TLS \r\n":                     `security.protocol is "TLS"`,
		"security.protcol=SSL":                                   "use security.protocol",
		plain + "sasl.username=ann\nsasl.password=hunter2":       "use sasl.jaas.config",
		plain: "sasl.jaas.config is missing",
		plain + `sasl.jaas.config=M required password="hunter2";`:                                 "has no username",
		plain + `sasl.jaas.config=M required username="a" password="hunter2;`:                     "from character 24 on",
		plain + `sasl.jaas.config=username="a" password="hunter2";`:                               "login module",
		plain + "sasl.jaas.config=${env:KDIR_TEST_UNSET}":                                         "that variable is not set",
		plain + "config.providers=v\nconfig.providers.v.class=a.Vault\nsasl.jaas.config=${v:a:b}": "cannot run the config provider Vault",
		"security.protocol=SSL\nssl.truststore.location=/absent.jks":                              "/absent.jks: no such file",
		"security.protocol=SSL\nssl.truststore.location=live_test.go\nssl.keystore.key=":          "holds no certificate",
		"security.protocol=SSL\nssl.keystore.key=hunter2\nssl.keystore.location=a":                "keep one",
	} {
		content = strings.Replace(content, "live_test.go", commandConfig(t, "-----BEGIN X-----\n-----END X-----"), 1)
		_, err := readCommandConfig(commandConfig(t, content))
		if !failure.IsInvalid(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", content, err, want)
		}
	}
}

func TestServers(t *testing.T) {
	servers, err := parseServers("a:1, SASL_SSL://[::1]:9093,")
	if err != nil || !cmp.Equal(servers, []string{"a:1", "[::1]:9093"}) {
		t.Errorf("got %q, %v", servers, err)
	}
	for _, bad := range []string{"a", ":9092", "a:0", "a:65536", "a:b", ","} {
		if _, err := parseServers(bad); !failure.IsInvalid(err) {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}

func TestAServerThatNeverAnswersIsNamedInOneLine(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	_, err = Connect(t.Context(), Options{Servers: silent.Addr().String(), Timeout: 50 * time.Millisecond})
	if want := "cannot connect to " + silent.Addr().String() + ": no answer within 50ms (--timeout); check the address, and that the broker runs"; err == nil ||
		err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestLayersGiveWhatTheBrokerReported(t *testing.T) {
	values := []config.Value{
		{Name: "retention.ms", Value: "3600000000", Source: config.SourceDefault},
		{
			Name:     "retention.bytes",
			Value:    "5",
			Source:   config.SourceCluster,
			Synonyms: []config.Synonym{{Key: "log.retention.bytes", Value: "5", Source: config.SourceCluster}},
		},
		{Name: "segment.ms", Value: "604800000", Source: config.SourceDefault},
	}
	layers := layersOf(values)
	addUnlisted(layers, values)
	for i, source := range []config.Source{config.SourceStatic, config.SourceCluster, config.SourceDefault} {
		if got, err := layers.Get(values[i].Name); err != nil || got.Value != values[i].Value || got.Source != source {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestSourcesHaveKafkasNames(t *testing.T) {
	for number, want := range map[kmsg.ConfigSource]config.Source{
		1: "DYNAMIC_TOPIC_CONFIG", 6: "DYNAMIC_BROKER_LOGGER_CONFIG", 7: "DYNAMIC_CLIENT_METRICS_CONFIG", 8: "DYNAMIC_GROUP_CONFIG",
	} {
		if got := sourceOf(number); got != want {
			t.Errorf("source %d is %s, want %s", number, got, want)
		}
	}
}
