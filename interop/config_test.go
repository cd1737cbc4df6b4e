//go:build interop

package interop

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/interop/internal/kafka"
	"kdir/pkg/core/config"
)

// definedKey is a key of Kafka's ConfigDef.
type definedKey struct {
	name, kind, fallback, flags, validator string
	takes                                  map[string]bool // by value
}

// configDefs is what testdata/ConfigDefs.java prints.
type configDefs struct {
	level    int16
	keys     map[string][]*definedKey // by table
	synonyms map[string][]string
}

func TestConfigTablesAreThoseOfEachRelease(t *testing.T) {
	t.Parallel()
	releases := []kafka.Version{kafka.V33, kafka.V3, kafka.V40, kafka.V4}
	if kafka.Full {
		// 4.2 and 4.3 gained a key in a patch release, and kdir writes only what their first ones take.
		releases = append(releases, "3.4.1", "3.5.2", "3.6.2", "3.7.2", "3.8.1", "4.1.2", "4.2.0", "4.3.0")
	}
	for _, release := range releases {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			defs := readConfigDefs(t, release)
			v := config.VersionKnowing(defs.level)
			if !strings.HasPrefix(string(release), v.String()+".") {
				t.Fatalf("kdir takes a broker that knows level %d for Kafka %s", defs.level, v)
			}
			compareTopicKeys(t, v, defs)
			compareBrokerKeys(t, v, defs)
		})
	}
}

func readConfigDefs(t *testing.T, release kafka.Version) configDefs {
	source, err := filepath.Abs("testdata/ConfigDefs.java")
	must(t, err)
	defs := configDefs{keys: map[string][]*definedKey{}, synonyms: map[string][]string{}}
	var key *definedKey
	for line := range strings.Lines(release.Tool(t, source).OK().Stdout) {
		switch c := strings.Split(strings.TrimSuffix(line, "\n"), "\t"); c[0] {
		case "level":
			level, err := strconv.ParseInt(c[1], 10, 16)
			must(t, err)
			if c[3] == "production" {
				defs.level = max(defs.level, int16(level))
			}
		case "key":
			key = &definedKey{c[2], c[3], c[4], c[5], c[6], map[string]bool{}}
			defs.keys[c[1]] = append(defs.keys[c[1]], key)
		case "value":
			key.takes[c[3]] = c[4] == "takes"
		case "synonyms":
			defs.synonyms[c[1]] = c[2:]
		}
	}
	return defs
}

func compareTopicKeys(t *testing.T, v config.Version, defs configDefs) {
	var defined, accepted []string
	for _, key := range defs.keys["topic"] {
		defined = append(defined, key.name)
		got, err := config.Layers{Version: v}.Get(key.name)
		compareDefault(t, key, got, err)
		if listed := slices.Contains(config.TopicKeys(v), key.name); listed == strings.Contains(key.flags, "internal") {
			t.Errorf("%s has the flags %q; kdir lists it: %t", key.name, key.flags, listed)
		}
		for value, takes := range key.takes {
			// A release also takes the names of the next one, which is in testing.
			unreleased := key.name == "message.format.version" && value[:min(3, len(value))] > v.String()
			if err := v.CheckTopicValue(key.name, value); (err == nil) != takes && (err == nil || !unreleased) {
				t.Errorf("%s=%q: Kafka takes it: %t; kdir: %v", key.name, value, takes, err)
			}
		}
		if got := synonymsOf(v, key.name, defs.keys["broker"]); !slices.Equal(got, defs.synonyms[key.name]) {
			t.Errorf("%s inherits from %v in Kafka, and from %v in kdir", key.name, defs.synonyms[key.name], got)
		}
	}
	for _, name := range append(config.TopicKeys(config.VersionUnknown), config.InternalSegmentBytes) {
		if v.CheckTopicKey(name) == nil {
			accepted = append(accepted, name)
		}
	}
	slices.Sort(accepted)
	if diff := cmp.Diff(defined, accepted); diff != "" {
		t.Errorf("topic keys (-Kafka +kdir):\n%s", diff)
	}
}

// synonymsOf sets every broker key, and returns those that bear on a topic key, the winner first.
func synonymsOf(v config.Version, topicKey string, brokerKeys []*definedKey) (names []string) {
	layers := config.Layers{Version: v, Static: map[string]string{}}
	for _, key := range brokerKeys {
		layers.Static[key.name] = "1"
	}
	value, _ := layers.Get(topicKey) // "1" does not suit every key
	for _, synonym := range value.Synonyms {
		if synonym.Source == config.SourceStatic {
			names = append(names, synonym.Key)
		}
	}
	return names
}

// plainValidator matches the limits that kdir's table holds: none, a range, or a choice of words.
var plainValidator = regexp.MustCompile(`^(null|\[[-\d.,]+\]( or -1)?|\[\w+(, \w+)+\])$`)

// laterChecks are the keys that a broker validates again after its ConfigDef.
var laterChecks = regexp.MustCompile(
	`^log\.(retention|roll|roll\.jitter)\.(ms|minutes|hours)$|listeners$|protocol\.map$|\.overrides$|\.codec$`,
)

func compareBrokerKeys(t *testing.T, v config.Version, defs configDefs) {
	var defined, listed []string
	for _, key := range defs.keys["broker"] {
		if !strings.Contains(key.flags, "internal") {
			defined = append(defined, key.name)
		}
		if key.fallback != "null" && key.kind != "PASSWORD" { // without a default, a synonym's stands in
			got, err := config.Layers{Version: v}.GetBroker(key.name)
			compareDefault(t, key, got, err)
		}
		if config.IsSecret(key.name) != (key.kind == "PASSWORD") {
			t.Errorf("%s is a %s; kdir hides it: %t", key.name, key.kind, config.IsSecret(key.name))
		}
		set := config.Layers{Version: v, Broker: map[string]string{key.name: "1"}}
		if got, _ := set.GetBroker(key.name); (got.Source == config.SourceBroker) != strings.Contains(key.flags, "dynamic") {
			t.Errorf("%s has the flags %q; set as a dynamic config, kdir takes it from %s", key.name, key.flags, got.Source)
		}
		for value, takes := range key.takes {
			invalid := config.Layers{Version: v, Static: map[string]string{key.name: value}}.CheckStatic(false)
			validated := plainValidator.MatchString(key.validator) && key.kind != "CLASS" && (key.kind != "LIST" || value != "")
			if takes && len(invalid) > 0 && !laterChecks.MatchString(key.name) || !takes && len(invalid) == 0 && validated {
				t.Errorf("%s=%q: Kafka takes it: %t; kdir: %v", key.name, value, takes, invalid)
			}
		}
	}
	for _, value := range (config.Layers{Version: v}).AllBroker() {
		if value.Name != "max.decompressed.message.bytes" || v.CheckTopicKey(value.Name) == nil { // the key of a patch release
			listed = append(listed, value.Name)
		}
	}
	if diff := cmp.Diff(defined, listed); diff != "" {
		t.Errorf("broker keys (-Kafka +kdir):\n%s", diff)
	}
}

func compareDefault(t *testing.T, key *definedKey, got config.Value, err error) {
	if got.Null {
		got.Value = "null"
	}
	if err != nil || got.Value != key.fallback {
		t.Errorf("the default of %s is %q in Kafka, and %q in kdir (%v)", key.name, key.fallback, got.Value, err)
	}
}

func TestOverridesMeanWhatTheyMeanToABroker(t *testing.T) {
	t.Parallel()
	node := kafka.Format(t, kafka.V4, "log.retention.minutes=7", "log.retention.bytes=5000000", "log.roll.hours=3")
	pairs := []string{
		"log.retention.hours=1",
		"log.retention.bytes=1",
		"log.retention.bytes=-1",
		"log.roll.ms=60000",
		"log.cleanup.policy=compact,delete",
	}
	node.Start(pairs...)
	node.CreateTopic("plain", 1)
	described, err := node.Admin().DescribeTopicConfigs(node.Context(), "plain")
	must(t, err)
	node.Stop()

	args := []string{"configs", "describe", "--topic", "plain", "--all", "-o", "json"}
	for _, pair := range pairs {
		args = append(args, "--override", pair)
	}
	ours, compared := node.Kdir(args...).OK().Stdout, 0
	for _, c := range described[0].Configs {
		if slices.Contains([]string{config.RetentionMs, config.RetentionBytes, config.CleanupPolicy, "segment.ms"}, c.Key) {
			compared++
			if want := fmt.Sprintf(`{"name":%q,"value":%q,"source":"STATIC_BROKER_CONFIG"`, c.Key,
				c.MaybeValue()); !strings.Contains(ours, want) {
				t.Errorf("the broker has %s, and kdir does not", want)
			}
		}
	}
	if compared != 4 {
		t.Errorf("the broker described %d of 4 keys", compared)
	}
}
