//go:build interop

package interop

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/pkg/core/config"
	"kdir/pkg/jobs/startup"
)

// soundSettings are a file for each kind of node. The last two are for ZooKeeper mode.
var soundSettings = []string{
	`process.roles=broker,controller node.id=1 controller.listener.names=CONTROLLER controller.quorum.voters=1@localhost:9093
	listeners=PLAINTEXT://:9092,CONTROLLER://:9093 advertised.listeners=PLAINTEXT://localhost:9092`,
	`process.roles=broker node.id=1 controller.listener.names=CONTROLLER controller.quorum.voters=7@localhost:9093 listeners=PLAINTEXT://localhost:9092`,
	`process.roles=controller node.id=1 controller.listener.names=CONTROLLER controller.quorum.voters=1@localhost:9093 listeners=CONTROLLER://:9093`,
	`process.roles=broker,controller node.id=1 controller.listener.names=CONTROLLER controller.quorum.voters=1@localhost:9093
	listeners=IN://0.0.0.0:9091,OUT://0.0.0.0:9092,CONTROLLER://0.0.0.0:9093 advertised.listeners=IN://localhost:9091,OUT://localhost:9092
	listener.security.protocol.map=IN:SASL_PLAINTEXT,OUT:PLAINTEXT,CONTROLLER:PLAINTEXT inter.broker.listener.name=IN
	sasl.enabled.mechanisms=PLAIN sasl.mechanism.inter.broker.protocol=PLAIN`,
	`zookeeper.connect=localhost:2181 broker.id=1 listeners=PLAINTEXT://:9092,SSL://:9094`,
	`zookeeper.connect=localhost:2181 broker.id=1 zookeeper.metadata.migration.enable=true controller.listener.names=CONTROLLER
	controller.quorum.voters=7@localhost:9093 listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT`,
}

// relatedValues are what a mutation may give the keys that the rules relate, between bars.
var relatedValues = map[string]string{
	"process.roles":                       "broker|controller|broker,controller|controller, broker|broker,broker|Broker|",
	"node.id":                             "1|7|-1|",
	"broker.id":                           "1|2|-1|-2|1001",
	"controller.listener.names":           "CONTROLLER|controller|CONTROLLER,SSL|CONTROLLER, SSL|CONTROLLER,|CONTROLLER,CONTROLLER|PLAINTEXT|OTHER|",
	"controller.quorum.voters":            "1@localhost:9093|7@localhost:9093|1@localhost:9093, 7@[::1]:9094|1@0.0.0.0:9093|1@localhost:9093,|localhost:9093|1@localhost|1@a b:9093|1@localhost:99999|",
	"controller.quorum.bootstrap.servers": "localhost:9093|CONTROLLER://localhost:9093|1@localhost:9093|localhost|",
	"controller.quorum.auto.join.enable":  "true|false",
	"inter.broker.listener.name":          "PLAINTEXT|plaintext|IN|OUT|CONTROLLER|SSL|",
	"security.inter.broker.protocol":      "PLAINTEXT|SSL|SASL_PLAINTEXT|ssl",
	"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT|PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT|plaintext:ssl, controller:ssl,|PLAINTEXT:SASL_SSL,CONTROLLER:SSL|" +
		"IN:SSL,OUT:SSL,CONTROLLER:SSL,PLAINTEXT:PLAINTEXT,SSL:SSL|PLAINTEXT:TLS,CONTROLLER:PLAINTEXT|PLAINTEXT,CONTROLLER|",
	"sasl.enabled.mechanisms":                  "PLAIN|GSSAPI,PLAIN|SCRAM-SHA-256|",
	"listener.name.in.sasl.enabled.mechanisms": "PLAIN|SCRAM-SHA-256",
	"sasl.mechanism.inter.broker.protocol":     "PLAIN|GSSAPI|plain",
	"control.plane.listener.name":              "SSL|PLAINTEXT|CONTROLLER",
	"early.start.listeners":                    "CONTROLLER|PLAINTEXT|plaintext|OTHER|",
	"zookeeper.connect":                        "localhost:2181",
	"zookeeper.metadata.migration.enable":      "true|false",
	"broker.id.generation.enable":              "true|false",
	"inter.broker.protocol.version":            "2.8|3.0|3.3-IV3|3.4|3.6.1|3.7|3.9|0.10.2|4.1|latest",
	"max.connections.per.ip":                   "0|10",
	"max.connections.per.ip.overrides":         "localhost:10|::1:10,10.0.0.1:5|localhost|a/b:1|localhost:x",
	"cordoned.log.dirs":                        "*|*,/a|/a|",
	"group.coordinator.rebalance.protocols":    "classic|consumer|classic,consumer|",
	"remote.log.storage.system.enable":         "true",
}

var (
	listenerNames = strings.Fields("PLAINTEXT PLAINTEXT CONTROLLER CONTROLLER controller SSL IN OUT")
	listenerHosts = []string{"", "localhost", "localhost", "0.0.0.0", "127.0.0.1", "[::1]", "${HOST}"}
	anyValues     = strings.Split("|x|true|-2|-1|0|1|3|500|4000|20000|50000|100000|2000000|2147483648|0.5|a,", "|")
	// boundedKeys have a limit that another key sets, so mutations choose them more often.
	boundedKeys = regexp.MustCompile(`^(group\.|replica\.|log\.(cleaner|local|retention|flush)|queued|socket|connection|offsets)`)
	// uncheckedKeys name classes and directories, which no list of values can stand for, or came with a patch release.
	uncheckedKeys = regexp.MustCompile(`class|assignors|reporters|^config\.providers$|log\.dirs?$|decompressed`)
)

func pickOne[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

// mutatedSettings returns seeded files, each a sound one with one or two changes.
func mutatedSettings(count int, sound []string, v config.Version, logDir string) []map[string]string {
	var keys, bounded []string
	for _, value := range (config.Layers{Version: v}).AllBroker() {
		if !uncheckedKeys.MatchString(value.Name) {
			keys = append(keys, value.Name)
		}
		if boundedKeys.MatchString(value.Name) && config.IsNumber(value.Name) {
			bounded = append(bounded, value.Name)
		}
	}
	random, related := rand.New(rand.NewPCG(1, 2)), slices.Sorted(maps.Keys(relatedValues))
	files := make([]map[string]string, count)
	for i := range files {
		file := map[string]string{}
		for pair := range strings.FieldsSeq(pickOne(random, sound)) {
			key, value, _ := strings.Cut(pair, "=")
			file[key] = value
		}
		for range 1 + random.IntN(2) {
			switch kind := random.IntN(10); {
			case kind < 4:
				key := pickOne(random, related)
				file[key] = pickOne(random, strings.Split(relatedValues[key], "|"))
			case kind < 6:
				key := pickOne(random, []string{"listeners", "advertised.listeners"})
				file[key] = mutatedListeners(random, file[key])
			case kind < 7:
				delete(file, pickOne(random, slices.Sorted(maps.Keys(file))))
			case kind < 9:
				file[pickOne(random, bounded)] = pickOne(random, anyValues[3:14])
			default:
				file[pickOne(random, keys)] = pickOne(random, anyValues)
			}
		}
		file["log.dirs"], files[i] = logDir, file
	}
	return files
}

// mutatedListeners adds, replaces or empties one item.
func mutatedListeners(random *rand.Rand, value string) string {
	items := strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
	item := fmt.Sprintf("%s://%s:%d", pickOne(random, listenerNames), pickOne(random, listenerHosts), 9092+random.IntN(4))
	at := random.IntN(len(items) + 1)
	switch {
	case at == len(items):
		items = append(items, item)
	case random.IntN(4) == 0:
		items[at] = ""
	default:
		name, _, _ := strings.Cut(items[at], "://")
		_, address, _ := strings.Cut(item, "://")
		items[at] = name + "://" + address
	}
	return strings.Join(items, ",")
}

func settingsText(file map[string]string) (text string) {
	for _, key := range slices.Sorted(maps.Keys(file)) {
		text += key + "=" + file[key] + "\n"
	}
	return text
}

// kafkaVerdicts writes the files to dir, and has one JVM validate them all.
func kafkaVerdicts(t *testing.T, release kafka.Version, dir string, files []map[string]string) []string {
	for i, file := range files {
		must(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".properties")), []byte(settingsText(file)), 0o644))
	}
	source, err := filepath.Abs("testdata/ValidateConfigs.java")
	must(t, err)
	verdicts := strings.Split(strings.TrimSpace(release.Tool(t, source, dir, strconv.Itoa(len(files))).OK().Stdout), "\n")
	taken := len(slices.DeleteFunc(slices.Clone(verdicts), func(verdict string) bool { return verdict != "takes" }))
	if len(verdicts) != len(files) || taken < len(files)/5 || taken > len(files)*4/5 {
		t.Fatalf("Kafka checked %d of %d files and took %d, which is no fair test; the first: %s", len(verdicts), len(files),
			taken, verdicts[0])
	}
	t.Logf("Kafka %s takes %d of %d files", release, taken, len(files))
	return verdicts
}

func TestCheckValidatesSettingsAsKafkaDoes(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, release kafka.Version) {
		node := kafka.Start(t, release) // so that its files show the release
		node.Stop()
		dir, files := t.TempDir(), mutatedSettings(200, soundSettings[:4], config.Version44, node.LogDir())
		for i, verdict := range kafkaVerdicts(t, release, dir, files) {
			result := kafka.Kdir(t, "log-dirs", "check",
				"--server-properties", filepath.Join(dir, fmt.Sprint(i, ".properties")), "-o", "json")
			var report struct {
				WillStart bool `json:"will_start"`
				Findings  []struct{ Kind startup.Kind }
			}
			result.JSON(&report)
			// Kafka compares the id with meta.properties only after its validation.
			otherNode := len(report.Findings) == 1 && report.Findings[0].Kind == startup.WrongNodeID
			if (report.WillStart || otherNode) != (verdict == "takes") {
				t.Errorf("Kafka %s\n%s\nkdir: %s", verdict, settingsText(files[i]), result.Stdout)
			}
		}
	})
}

func TestSettingRulesAreThoseOfEachRelease(t *testing.T) {
	t.Parallel()
	levels, count := map[kafka.Version]int16{kafka.V33: 7, kafka.V3: 21}, 1000
	if kafka.Full {
		count = 5000
		maps.Copy(
			levels,
			map[kafka.Version]int16{
				"3.4.1":   8,
				"3.5.2":   11,
				"3.6.2":   14,
				"3.7.2":   19,
				"3.8.1":   20,
				kafka.V40: 25,
				"4.1.2":   27,
				"4.2.0":   29,
				"4.3.0":   30,
				kafka.V4:  33,
			},
		)
	}
	for release, level := range levels {
		t.Run(string(release), func(t *testing.T) {
			v := config.VersionKnowing(level)
			if !strings.HasPrefix(string(release), v.String()+".") {
				t.Fatalf("level %d is that of Kafka %s", level, v)
			}
			files := mutatedSettings(count, soundSettings, v, "/data")
			for i, verdict := range kafkaVerdicts(t, release, t.TempDir(), files) {
				if invalid := (config.Layers{Version: v, Static: files[i]}).CheckStatic(
					true,
				); (len(invalid) == 0) != (verdict == "takes") {
					t.Errorf("Kafka %s\nkdir: %v\n%s", verdict, invalid, settingsText(files[i]))
				}
			}
		})
	}
}
