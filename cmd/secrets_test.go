package cmd

import (
	"bytes"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/base/ui"
	"kdir/store/storetest"
)

const planted = "tangerine"

// secretSite is a working directory with a node in n, and a server that refuses everyone.
type secretSite struct {
	t    *testing.T
	fill *strings.Replacer
	// inputs are the files in which the test itself has put the secret.
	inputs []string
}

func newSecretSite(t *testing.T) *secretSite {
	t.Chdir(t.TempDir())
	server := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }),
	)
	t.Cleanup(server.Close)
	s := &secretSite{t: t, fill: strings.NewReplacer("$S", planted, "$HOST", server.Listener.Addr().String(), "~", " ")}
	s.write("framed.txt", "AAAAAAFhYmM=\n") // the registry's framing, so that a read asks it
	s.mustRun("topics create --log-dir n --topic t")
	s.mustRun("records append framed.txt --log-dir n --topic t --encoding base64")
	return s
}

func (s *secretSite) write(name, text string) {
	s.inputs = append(s.inputs, name)
	storetest.Must(s.t, os.WriteFile(name, []byte(s.fill.Replace(text)), 0o600))
}

// run takes variables and words as a shell does, with ~ for a blank inside a word. It fails the test if the secret is printed.
func (s *secretSite) run(line string) (output string, code int) {
	s.t.Helper()
	var environ, args []string
	variables := map[string]string{"KDIR_AUDIT_LOG": "audit.jsonl", "KDIR_TIMEOUT": "200ms"}
	for word := range strings.FieldsSeq(line) {
		word = s.fill.Replace(word)
		if name, value, _ := strings.Cut(word, "="); strings.HasPrefix(name, "KDIR_") || strings.HasPrefix(name, "AWS_") {
			variables[name], environ = value, append(environ, word)
		} else {
			args = append(args, word)
		}
	}
	var out bytes.Buffer
	a := newApp(ui.Streams{In: strings.NewReader(""), Out: &out, Err: &out},
		func(name string) string { return variables[name] }, time.Now)
	a.environ = environ
	code = a.execute(s.t.Context(), args)
	for printed := range strings.Lines(strings.ToLower(out.String())) {
		if strings.Contains(printed, planted) {
			s.t.Errorf("kdir %s\nprints %s", line, printed)
		}
	}
	return out.String(), code
}

func (s *secretSite) mustRun(line string) {
	s.t.Helper()
	if output, code := s.run(line); code != exitDone {
		s.t.Fatalf("kdir %s exits %d: %s", line, code, output)
	}
}

// searchFiles allows the secret only where a broker needs it: in the metadata log, as Kafka keeps it, and in private files.
func (s *secretSite) searchFiles() {
	s.t.Helper()
	private := []string{"baked/server.properties", "node.kdir"}
	storetest.Must(s.t, filepath.Walk(".", func(path string, info fs.FileInfo, err error) error {
		if strings.Contains(path, planted) {
			s.t.Errorf("the secret is in the name %s", path)
		}
		if err != nil || info.IsDir() || slices.Contains(s.inputs, path) || strings.HasPrefix(path, "n/__cluster_metadata-0/") {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(bytes.ToLower(content), []byte(planted)) &&
			(!slices.Contains(private, path) || info.Mode().Perm()&0o077 != 0) {
			s.t.Errorf("the secret is in %s, of mode %s", path, info.Mode())
		}
		return err
	}))
}

// readEverything runs the commands that show settings, or write them elsewhere.
func (s *secretSite) readEverything(node string) {
	s.t.Helper()
	for _, command := range []string{
		"configs describe --broker 1 --all", "configs describe --topic t --all", "configs describe --entity-type users", "kafka-configs --describe --broker 1 --all",
		"topics describe", "topics export", "log-dirs describe", "log-dirs check", "log-dirs repair --dry-run", "doctor", "retention explain", "retention run",
		"compact explain", "capacity plan", "capacity check", "metadata describe", "metadata history", "metrics -f metrics.prom", "topics delete --topic t",
		"assert sasl.oauthbearer.jwks.endpoint.url==x compression.type==x --junit junit.xml", "metadata backup --to node.kdir", "topics backup --to backup",
	} {
		for _, format := range []string{"", " -o json"} {
			s.run(command + " " + node + format)
		}
	}
	s.searchFiles()
}

// secretSettings are lines of a properties file, well formed and not.
var secretSettings = []string{
	"ssl.keystore.password=$S",
	"vendor.plugin.pin=$S",
	`listener.name.a.plain.sasl.jaas.config=Module~required~user_ann="$S";`,
	"sasl.oauthbearer.jwks.endpoint.url=https://ann:$S@$HOST/keys",
	"sasl.oauthbearer.jwks.endpoint.url=https://ann:a/b#$S@$HOST/keys",
	"log.retention.hours=168~ssl.key.password=$S",
	"log.retention.ms=1000ssl.key.password=a~$S",
	"log.cleanup.policy=delete~ssl.key.password:~$S",
	`compression.type=producer~sasl.jaas.config=Module~required~user_ann="$S";`,
	"log.dirs=n~ssl.key.password=$S",
	"log.dirs.free.space.threshold=5%~ssl.key.password=$S",
	"listeners=PLAINTEXT://127.0.0.1:9092,ssl.key.password=$S",
	"ssl.key.password:$S",
}

func TestNoSecretOfABrokersSettingsGetsOut(t *testing.T) {
	s := newSecretSite(t)
	usual := strings.Replace(string(storetest.OK(os.ReadFile("n/server.properties"))), "log.dirs=.", "log.dirs=n", 1)
	for _, setting := range secretSettings {
		s.write("server.properties", usual+setting+"\n")
		s.readEverything("--server-properties server.properties")

		s.write("override.toml", "override = ['"+setting+"']\n")
		for _, source := range []string{"--override " + setting, "KDIR_OVERRIDE=" + setting, "--settings override.toml", "--override " + strings.ReplaceAll(setting, "~", " ")} {
			for _, command := range []string{"configs describe --broker 1 --all", "doctor"} {
				s.run(command + " --log-dir n " + source)
			}
		}

		storetest.Must(t, os.RemoveAll("baked"))
		s.run("topics create --log-dir baked --topic t --override " + setting)
		s.searchFiles()
	}
}

func TestNoSecretOfAChangeGetsOut(t *testing.T) {
	s := newSecretSite(t)
	for _, setting := range append([]string{
		"SCRAM-SHA-256=[password=$S]", "SCRAM-SHA-256=[iterations=8192,~password=$S]", "SCRAM-SHA-256=[password=a~$S]", "SCRAM-SHA-256=[password=a~-$S]",
		"SCRAM-SHA-256=[password=a,$S]", "SCRAM-SHA-256=[password=a],$S]", "SCRAM-SHA-256=[pasword=$S]", "SCRAM-SHA-256=[password=$S", "SCRAM-SHA-256=$S", "SCRAM-SHA-256~$S",
		"SCRAM-SHA256=[password=$S]", "password=$S", "producer_byte_rate=1~password=$S", "listener.name.plaintext.ssl.key.password=$S", "ssl.key.password=a,$S",
		"ssl.key.password=~$S", "ssl.key.password~$S", "retention.ms=1~ssl.key.password=$S", "cleanup.policy=delete~ssl.key.password=$S",
	}, secretSettings...) {
		s.write("added.properties", setting+"\n")
		split := strings.ReplaceAll(setting, "~", " ") // as when the quotes are forgotten
		entity := "--broker 1"
		if key, _, _ := strings.Cut(setting, "="); !strings.Contains(key, ".") {
			entity = "--user ann"
		}
		s.run("configs alter --yes --log-dir n --topic t --add-config " + setting)
		for _, change := range []string{"--add-config " + setting, "--add-config " + split, "--add-config-file added.properties", "--delete-config " + setting} {
			s.run("configs alter --yes --log-dir n " + entity + " " + change)
			s.run("kafka-configs --alter --log-dir n " + entity + " " + change)
		}
		for _, command := range []string{"topics create --topic new", "kafka-topics --create --topic new", "retention run --topic t"} {
			s.run(command + " --log-dir n --config " + setting)
		}
	}
	s.write("added.properties", "ssl.keystore.key=-----BEGIN PRIVATE KEY-----\n$S+/\n")
	s.run("configs alter --log-dir n --broker 1 --add-config-file added.properties")
	s.mustRun("configs alter --log-dir n --broker 1 --add-config vendor.plugin.pin=$S")
	s.mustRun("segments inspect n/__cluster_metadata-0/00000000000000000000.log --print-data-log")
	s.readEverything("--log-dir n")
	if audited := storetest.OK(os.ReadFile("audit.jsonl")); !bytes.Contains(audited, []byte("vendor.plugin.pin")) {
		t.Errorf("the audit log, which was searched, lacks the changes:\n%s", audited)
	}
}

func TestNoSecretOfAClientGetsOut(t *testing.T) {
	s := newSecretSite(t)
	const sasl, oauth = "security.protocol=SASL_PLAINTEXT\n", "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url="
	for _, properties := range []string{
		sasl + "sasl.mechanism=PLAIN\nsasl.jaas.config=M required username=\"ann\" password=\"$S\";",
		sasl + "sasl.mechanism=PLAIN\nsasl.jaas.config=M required username=\"ann\" password=\"$S",
		sasl + "sasl.mechanism=PLAIN sasl.password=$S",
		sasl + oauth + "http://ann:$S@$HOST/\nsasl.jaas.config=M required clientId=\"a\" clientSecret=\"$S\";",
		sasl + oauth + "file:/absent ssl.key.password=$S",
		"security.protocol=SSL ssl.key.password=$S",
		"security.protocol=SSL\nssl.truststore.location=absent \\\nssl.truststore.password: $S",
		"security.protocol=SSL\nssl.keystore.location=framed.txt\nssl.keystore.password=$S",
		"security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.key=$S",
		"ssl.key.password=$S\\u12",
	} {
		s.write("client.properties", properties+"\n")
		s.run("topics list --bootstrap-server $HOST --command-config client.properties")
		s.run("kafka-topics --list --bootstrap-server $HOST --command-config client.properties")
	}
	for _, url := range []string{
		"http://ann:$S@$HOST", "http://$S@$HOST", "http://ann:$S@$HOST/,http://ann:$S@$HOST/", "http://$HOST/,~http://ann:$S@$HOST", "http://ann:a,$S@$HOST",
		"http://ann:a/$S@$HOST", "http://$HOST/$S@$HOST", "http://ann:a~$S@$HOST", "ann:$S@$HOST", "SASL_SSL://ann:$S@$HOST",
	} {
		for flag, command := range map[string]string{"schema-registry": "records read --log-dir n --value-format auto", "bootstrap-server": "topics list"} {
			s.run(command + " --" + flag + " " + url)
			s.run(command + " " + variableOf(flag) + "=" + url)
			for _, quote := range []string{`"`, ""} {
				s.write("login.toml", "[contexts.a]\n"+flag+" = "+quote+url+quote+"\n")
				s.run(command + " --settings login.toml --context a")
				s.run("contexts list --settings login.toml")
			}
		}
	}
	for _, property := range []string{"basic.auth.user.info=ann:$S", "basic.auth.user.info ann:$S", "basic.auth.user.info:ann:$S", "schema.registry.url=http://ann:$S@$HOST", "vendor.pin=$S"} {
		s.run("records read --log-dir n -o kafka --property " + property)
	}
	for _, value := range []string{`"$S"`, "$S"} {
		s.write("topics.toml", "[topics.t]\nconfigs = { ssl.key.password = "+value+" }\n")
		s.run("topics apply --log-dir n -f topics.toml")
		s.run("retention run --log-dir n --settings topics.toml")
	}
	s.run("version KDIR_SCHEMA_REGISTY=http://ann:$S@$HOST")
	s.searchFiles()
}

func TestNoSecretOfABackupGetsOut(t *testing.T) {
	s := newSecretSite(t)
	s.mustRun("topics backup --log-dir n --to backup")
	const keys = "AWS_ACCESS_KEY_ID=ann AWS_SECRET_ACCESS_KEY=$S AWS_SESSION_TOKEN=$S AWS_REGION=here "
	s.write("credentials", "[default]\naws_access_key_id = ann\naws_secret_access_key $S\n")
	for _, access := range []string{
		keys + "AWS_ENDPOINT_URL=http://$HOST", keys + "AWS_ENDPOINT_URL=http://ann:$S@$HOST", keys + "AWS_ENDPOINT_URL=ann:$S@$HOST",
		keys + "--s3-endpoint ann:$S@$HOST", "AWS_SHARED_CREDENTIALS_FILE=credentials AWS_REGION=here AWS_ENDPOINT_URL=http://$HOST",
	} {
		s.run("topics restore --log-dir n --from s3://backups/a " + access)
	}
	for _, identity := range []string{"AGE-SECRET-KEY-1$S", "$S"} {
		s.write("identity.txt", identity+"\n")
		s.run("topics restore --log-dir n --from backup --identity identity.txt")
	}
	s.run("topics restore --log-dir n --from backup --identity AGE-SECRET-KEY-1$S")
	s.run("topics backup --log-dir n --to sealed --recipient AGE-SECRET-KEY-1$S")
	s.searchFiles()
}

// A new flag is covered as soon as it exists.
func TestNoFlagLetsOutTheLoginOfAURL(t *testing.T) {
	s := newSecretSite(t)
	forEachValueFlag(Root(), func(command string, flag *pflag.Flag) {
		if !slices.Contains(textFlags, flag.Name) { // those are data
			s.run(command + " KDIR_LOG_DIR=n --" + flag.Name + "=https://ann:$S@$HOST/a")
		}
	})
	s.searchFiles()
}

// forEachValueFlag visits the flags that take a value, with the words of their command. Those of the root go with version.
func forEachValueFlag(c *cobra.Command, visit func(command string, flag *pflag.Flag)) {
	command, flags := strings.TrimPrefix(c.CommandPath(), "kdir "), c.LocalFlags()
	if !c.HasParent() {
		command = "version"
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() != "bool" {
			visit(command, flag)
		}
	})
	for _, child := range c.Commands() {
		forEachValueFlag(child, visit)
	}
}
