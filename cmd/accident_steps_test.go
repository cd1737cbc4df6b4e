package cmd

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"kdir/store"
	"kdir/store/storetest"
)

// writingCommands draws the arguments of each command that writes, and runs it under the name that it is given.
var writingCommands = map[string]func(n *accidentNode, name string){
	"topics create": withFlags(
		func(n *accidentNode) string { return "--topic " + n.topic() + " --config " + n.policyConfig() },
	),
	"topics alter":    withFlags(func(n *accidentNode) string { return n.selection() + " --partitions 3" }),
	"topics delete":   withFlags((*accidentNode).selection),
	"topics undelete": withFlags(func(n *accidentNode) string { return "--topic " + n.topic() }),
	"topics apply": withFlags(func(n *accidentNode) string {
		key, value, _ := strings.Cut(n.policyConfig(), "=")
		n.check(
			os.WriteFile(
				n.path("topics.toml"),
				fmt.Appendf(nil, "[topics.%q]\nconfigs = { %q = %q }\n", n.oneOf(n.topic(), "*"), key, strings.Trim(value, "[]")),
				0o600,
			),
		)
		return "-f " + n.path("topics.toml") + n.oneOf("", " --strict")
	}),
	"configs alter": withFlags(func(n *accidentNode) string {
		switch n.oneOf("set", "set", "delete", "default") {
		case "set":
			return n.selection() + " --add-config " + n.policyConfig()
		case "delete":
			return n.selection() + " --delete-config " + n.oneOf("retention.ms", "cleanup.policy")
		}
		return "--entity-type brokers --entity-default --add-config log." + n.policyConfig()
	}),
	"acls add":    withFlags(func(n *accidentNode) string { return n.selection() + " --allow-principal User:ann" }),
	"acls remove": withFlags((*accidentNode).selection),
	"retention run": withFlags(func(n *accidentNode) string {
		return n.selection() + n.oneOf(" --config "+n.policyConfig(), " --config "+n.policyConfig(), "", " --until-free 100%",
			" --now "+n.now.AddDate(0, 1, 0).UTC().Format(time.RFC3339))
	}),
	"compact run": withFlags(func(n *accidentNode) string {
		return n.selection() + n.oneOf("", " --force --roll") + n.oneOf("", " --config "+n.policyConfig())
	}),
	"records delete": withFlags(func(n *accidentNode) string {
		return n.selection() + n.oneOf(" --before-offset 4", " --before-offset -1", " --before-time 2d")
	}),
	"records erase": withFlags(func(n *accidentNode) string {
		return n.selection() + n.oneOf(" --key k1", " --key nobody", " --offset 2 --to-offset 7", " --contains ''",
			" --where .key", "")
	}),
	"records append":  copyOrAppend,
	"segments roll":   withFlags((*accidentNode).selection),
	"segments repair": withFlags(func(n *accidentNode) string { return n.oneOf("", "--truncate", "--allow-hole") }),
	"log-dirs repair": withFlags(
		func(n *accidentNode) string { return n.oneOf("", "--recover", "--delete-stray "+n.topic()+"-0") },
	),
	"log-dirs move": withFlags(
		func(n *accidentNode) string { return n.selection() + " --to " + n.path(n.oneOf("a", "b", "elsewhere")) },
	),
	"log-dirs balance": withFlags(func(n *accidentNode) string { return n.oneOf("", "--drain "+n.path(n.oneOf("a", "b"))) }),
	"metadata recover": withFlags(func(*accidentNode) string { return "" }),
	"groups reset-offsets": withFlags(
		func(n *accidentNode) string { return "--group readers --to-earliest --topic " + n.topic() },
	),
	"groups delete":  withFlags(func(*accidentNode) string { return "--group readers" }),
	"topics backup":  backUp,
	"topics restore": restoreSnapshot,
	"backups prune":  prune,

	// These need a running cluster, so on a directory they must refuse.
	"replicas balance": withFlags(func(*accidentNode) string { return "--drain 1" }),
	"replicas elect":   withFlags(func(n *accidentNode) string { return n.oneOf("", "--unclean") }),
	"transactions abort": withFlags(
		func(n *accidentNode) string { return "--topic " + n.topic() + " --partition 0 --start-offset 0" },
	),

	// Kafka's tools ask nothing, so a line that they would take is consent for the one topic that it names.
	"kafka-topics": asKafka(func(_ *accidentNode, topic string) (string, bool) { return "--delete --topic " + topic, true }),
	"kafka-configs": asKafka(func(n *accidentNode, topic string) (string, bool) {
		value := n.oneOf("7", "1m", "1h")
		return "--alter --topic " + topic + " --add-config retention.ms=" + value, value == "7"
	}),
	"kafka-delete-records": asKafka(func(n *accidentNode, topic string) (string, bool) {
		n.check(
			os.WriteFile(n.path("offsets.json"),
				fmt.Appendf(nil, `{"partitions":[{"topic":%q,"partition":0,"offset":2}]}`, topic), 0o600),
		)
		return "--offset-json-file " + n.path("offsets.json"), true
	}),
	"kafka-consumer-groups": asKafka(func(_ *accidentNode, topic string) (string, bool) {
		return "--reset-offsets --group readers --to-latest --execute --topic " + topic, false
	}),
}

func withFlags(draw func(*accidentNode) string) func(*accidentNode, string) {
	return func(n *accidentNode, name string) { n.kdir("", name+" "+draw(n)) }
}

func asKafka(draw func(n *accidentNode, topic string) (flags string, consents bool)) func(*accidentNode, string) {
	return func(n *accidentNode, name string) {
		topic := n.topic()
		flags, consents := draw(n, topic)
		if n.kdir("", name+" "+flags); consents {
			n.consent(topic)
		}
	}
}

func (n *accidentNode) oneOf(choices ...string) string {
	return rapid.SampledFrom(choices).Draw(n.t.(*rapid.T), "choice")
}

func (n *accidentNode) topic() string { return n.oneOf(slices.Sorted(maps.Keys(accidentTopics))...) }

func (n *accidentNode) selection() string {
	topic := n.topic()
	return "--topic " + n.oneOf(topic, topic, topic[:1]+"*", "*")
}

// policyConfig draws a config as people mean or mistype it.
func (n *accidentNode) policyConfig() string {
	return n.oneOf("retention.ms=7", "retention.ms=2d", "retention.ms=30d", "retention.ms=-1", "retention.bytes=10",
		"retention.bytes=1GB", "cleanup.policy=delete", "cleanup.policy=compact", "cleanup.policy=[compact,delete]")
}

// copyOrAppend also requires that a copy holds nothing but the bytes of its source.
func copyOrAppend(n *accidentNode, name string) {
	from, to := n.topic(), n.topic()
	if from == to {
		n.kdir("k1:new\nk2:new\n", name+" --key-separator : --topic "+to)
		return
	}
	_, lines := n.kdir("", "records read -o json --topic "+from+n.oneOf("", " --encoding base64", ` --where '.key != "k1"'`))
	n.kdir(lines, name+" --input json --topic "+to)
	for tp, now := range n.readRecords() {
		for _, r := range now {
			source := tp
			source.Topic = from
			if !slices.ContainsFunc(n.held[tp], r.equal) && !slices.ContainsFunc(n.held[source], r.sameBytes) {
				n.t.Fatalf("the copy put %q=%q into %s, which %s does not hold", r.key, r.value, tp, source)
			}
		}
	}
}

func backUp(n *accidentNode, name string) {
	code, out := n.kdir("", name+" -o json --to "+n.path("backup"))
	var report struct{ Snapshot string }
	if code != exitDone {
		return
	}
	if n.check(json.Unmarshal([]byte(out), &report)); n.snapshots == nil {
		n.snapshots = map[string]heldRecords{}
	}
	n.snapshots[report.Snapshot] = maps.Clone(n.held)
}

// restoreSnapshot restores over the node, and requires that whatever a snapshot held comes back in a new one.
func restoreSnapshot(n *accidentNode, name string) {
	if len(n.snapshots) == 0 {
		backUp(n, "topics backup")
	}
	line := name + " --from " + n.path("backup")
	if len(n.snapshots) > 0 {
		id := slices.Sorted(maps.Keys(n.snapshots))[rapid.IntRange(0, len(n.snapshots)-1).Draw(n.t.(*rapid.T), "snapshot")]
		line += " --snapshot " + id
		n.requireRestorable(line, n.snapshots[id])
	}
	n.kdir("", line+" --topic "+n.topic())
}

func (n *accidentNode) requireRestorable(line string, saved heldRecords) {
	dir := n.path("restored")
	n.check(os.RemoveAll(dir))
	if code, out := n.run("", line+" --yes --log-dir "+dir); code != exitDone {
		n.t.Fatalf("the snapshot cannot be restored:\n%s", out)
	}
	restored := recordsOf(storetest.OK(store.Open(store.Options{LogDirs: []string{dir}})))
	for tp, records := range saved {
		if !slices.EqualFunc(records, restored[tp], heldRecord.equal) {
			n.t.Fatalf("the snapshot held %d records of %s, and its restore gives %d, or others", len(records), tp,
				len(restored[tp]))
		}
	}
}

// prune is the one way that a snapshot may go, and it must spare the newest.
func prune(n *accidentNode, name string) {
	ids := slices.Sorted(maps.Keys(n.snapshots))
	n.run("", name+" --keep-last 1 --from "+n.path("backup")+n.oneOf("", " --yes"))
	_, listed := n.run("", "backups list -o json --from "+n.path("backup"))
	maps.DeleteFunc(n.snapshots, func(id string, _ heldRecords) bool { return !strings.Contains(listed, `"id":"`+id) })
	if len(ids) > 0 && !strings.Contains(listed, `"id"`) {
		n.t.Fatalf("no snapshot is left:\n%s", listed)
	}
}

// accidents are not kdir's doing, so what they lose is not held against it.
var accidents = map[string]func(*accidentNode){
	"time passes": func(n *accidentNode) {
		n.now = n.now.Add(storetest.OK(time.ParseDuration(n.oneOf("10m", "26h", "200h"))))
	},
	"a file is lost": func(n *accidentNode) {
		if path := n.someFile(
			n.oneOf("*.index", "*.timeindex", "*.snapshot", "*.log", "leader-epoch-checkpoint",
				"../replication-offset-checkpoint"),
		); path != "" {
			n.check(os.Remove(path))
		}
	},
	"a bit flips": func(n *accidentNode) {
		path := n.someFile("*.log")
		if log, _ := os.ReadFile(path); len(log) > 70 {
			log[70] ^= 1
			n.check(os.WriteFile(path, log, 0o644))
		}
	},
	"a topic is made anew": func(n *accidentNode) {
		topic := n.topic()
		if code, _ := n.kdir("", "topics delete --yes --topic "+topic); code != exitDone {
			return
		}
		n.must("", "topics create --partitions 2 --topic "+topic+" --config "+accidentTopics[topic])
		n.must("k1:anew\nk2:anew\nk3:anew\n", "records append --key-separator : --topic "+topic)
		// A commit on the old topic would make its group skip the new one's records.
		if _, commits := n.kdir("", "groups describe --group readers -o json"); strings.Contains(commits, `"topic":"`+topic+`"`) {
			n.t.Fatalf("the new topic has inherited a commit:\n%s", commits)
		}
	},
}

// someFile draws a file of a topic's partitions, or returns "" if none matches.
func (n *accidentNode) someFile(pattern string) string {
	var paths []string
	for _, dir := range storetest.OK(filepath.Glob(n.path("[ab]", n.topic()+"-[0-9]"))) {
		paths = append(paths, storetest.OK(filepath.Glob(filepath.Join(dir, pattern)))...)
	}
	if len(paths) == 0 {
		return ""
	}
	return paths[rapid.IntRange(0, len(paths)-1).Draw(n.t.(*rapid.T), "file")]
}
