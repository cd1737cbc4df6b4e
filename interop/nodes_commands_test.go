//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kdir/interop/internal/kafka"
)

// writing is one use of a command that writes.
type writing struct {
	command, variant string
	// prepare is called on the stopped broker before each run.
	prepare func(*site) attempt
}

func (w writing) name() string { return strings.TrimSuffix(w.command+", "+w.variant, ", ") }

type attempt struct {
	args, input string
	// damaged is a file for the command to repair. It is overwritten with garbage, or removed if there is none.
	damaged, garbage string
	// worked says what the site must serve from now on, and checks what a client would not see.
	worked func(kafka.Result)
}

var writings = []writing{
	{"retention run", "", expire},
	{"compact run", "", compactKeys},
	{"records delete", "", trimming("trimmed")},
	{"records delete", "one local replica", trimming("trimmed-lone")},
	{"records erase", "", eraseOffsets},
	{"records append", "", appendTo("appended")},
	{"records append", "one local replica", appendTo("appended-lone")},
	{"groups reset-offsets", "", func(s *site) attempt {
		return attempt{args: "--group " + siteGroup + " --to-earliest", worked: func(kafka.Result) { s.want.committed = 0 }}
	}},
	{"kafka-consumer-groups", "", func(s *site) attempt {
		return attempt{
			args:   "--reset-offsets --group " + siteGroup + " --all-topics --to-offset 2 --execute",
			worked: func(kafka.Result) { s.want.committed = 2 },
		}
	}},
	{"groups delete", "", func(s *site) attempt {
		return attempt{args: "--group " + doomedGroup, worked: func(kafka.Result) { s.want.groups = []string{siteGroup} }}
	}},
	{"kafka-delete-records", "", func(s *site) attempt {
		file := filepath.Join(s.broker.Dir, "offsets.json")
		must(s.t, os.WriteFile(file, []byte(`{"partitions":[{"topic":"trimmed","partition":0,"offset":70}]}`), 0o644))
		return attempt{args: "--offset-json-file " + file, worked: func(kafka.Result) { s.keepFrom("trimmed", 70) }}
	}},
	{"transactions abort", "", func(*site) attempt { return attempt{args: "--topic forever --partition 0 --start-offset 0"} }},
	{"segments roll", "", func(s *site) attempt {
		return attempt{args: "--topic forever", worked: func(kafka.Result) {
			if bases := s.segments("forever"); slices.Max(bases) != int64(len(s.want.records["forever"])) {
				s.t.Errorf("no segment starts at the log end: %v", bases)
			}
		}}
	}},
	{"segments repair", "index", func(s *site) attempt {
		return repairing(s, fmt.Sprintf("inherits-0/%020d.index", s.segments("inherits")[0]), "--topic inherits")
	}},
	{"segments repair", "epochs", func(s *site) attempt {
		return repairing(s, "inherits-0/leader-epoch-checkpoint", "--topic inherits")
	}},
	{"log-dirs repair", "", func(s *site) attempt { return repairing(s, "recovery-point-offset-checkpoint", "") }},
	{"log-dirs repair", "recover", recoverLogs},
	{"log-dirs move", "", func(s *site) attempt {
		target := filepath.Join(s.broker.Dir, "b")
		return attempt{args: "--topic moved --to " + target, worked: func(kafka.Result) {
			_, err := os.Stat(filepath.Join(target, "moved-0"))
			must(s.t, err)
		}}
	}},
	{"log-dirs balance", "", func(s *site) attempt {
		return attempt{args: "--topic drained --drain " + filepath.Join(s.broker.Dir, "a"), worked: func(kafka.Result) {
			_, err := os.Stat(filepath.Join(s.broker.Dir, "b", "drained-0"))
			must(s.t, err)
		}}
	}},
	{"replicas balance", "", func(*site) attempt { return attempt{} }},
	{"replicas elect", "", func(*site) attempt { return attempt{} }},
	{"replicas elect", "unclean", func(*site) attempt { return attempt{args: "--unclean"} }},
	{"topics create", "", func(s *site) attempt {
		// Releases differ on the key for so small a segment, and one that they do not know fails every later alter.
		return shaping(
			s,
			"created",
			2,
			"--topic created --partitions 2 --config "+s.broker.Version.SegmentBytes(
				8000,
			)+" --config max.message.bytes="+setMaxBytes,
		)
	}},
	{"topics alter", "", func(s *site) attempt {
		return attempt{args: "--topic inherits --partitions 2", worked: func(kafka.Result) { s.want.partitions["inherits"] = 2 }}
	}},
	{"topics apply", "", func(s *site) attempt {
		file := filepath.Join(s.broker.Dir, "topics.toml")
		text := "[topics.applied]\npartitions = 3\nconfigs = { \"max.message.bytes\" = \"" + setMaxBytes + "\" }\n"
		must(s.t, os.WriteFile(file, []byte(text), 0o644))
		return shaping(s, "applied", 3, "--file "+file)
	}},
	{"topics delete", "", deleting("doomed", "--topic doomed")},
	{"configs alter", "", func(s *site) attempt {
		return shaping(s, "forever", 1, "--topic forever --add-config max.message.bytes="+setMaxBytes)
	}},
	// No node here has an authorizer, but a controller replays ACLs all the same.
	{"acls add", "", func(*site) attempt {
		return attempt{args: "--allow-principal User:ann --topic forever", worked: func(kafka.Result) {}}
	}},
	{"acls remove", "", func(s *site) attempt {
		if s.kind.handicap != nil {
			defer s.kind.handicap(s)()
		}
		// This is refused wherever the removal is.
		s.broker.Kdir("acls", "add", "--allow-principal", "User:ann", "--group", "doomed", "--yes")
		return attempt{args: "--group doomed", worked: func(kafka.Result) {}}
	}},
	{"kafka-topics", "", deleting("doomed-local", "--delete --topic doomed-local")},
	{"kafka-configs", "", func(s *site) attempt {
		return shaping(s, "appended", 1, "--alter --topic appended --add-config max.message.bytes="+setMaxBytes)
	}},
	{
		"metadata recover",
		"",
		func(*site) attempt { return attempt{worked: func(kafka.Result) {}} },
	}, // all must be served as before
	{"topics restore", "", restoreLone},
	{"topics undelete", "", undeleteCompacted},
}

const setMaxBytes = "2000000"

// policyFlags are for the commands that remove by a topic's policy. ZooKeeper keeps that from kdir.
func (s *site) policyFlags(known string) string {
	if s.kind.blind {
		return "--assume-defaults " + known + " --now " + s.now.Format(time.RFC3339)
	}
	return "--now " + s.now.Format(time.RFC3339)
}

func (s *site) keepFrom(topic string, offset int64) {
	s.want.records[topic] = slices.DeleteFunc(slices.Clone(s.want.records[topic]),
		func(r kafka.Record) bool { return r.Offset < offset })
}

func expire(s *site) attempt {
	starts := map[string]int64{}
	for _, topic := range []string{"expired", "expired-too"} {
		if slices.Contains(s.tieredTopics, topic) {
			continue
		}
		firstKept := int64(slices.IndexFunc(s.want.records[topic], func(r kafka.Record) bool {
			return r.Timestamp >= s.now.Add(-siteRetention).UnixMilli()
		}))
		starts[topic] = slices.Max(slices.DeleteFunc(s.segments(topic), func(base int64) bool { return base > firstKept }))
		if starts[topic] == 0 {
			s.t.Fatalf("no segment of %s has expired", topic)
		}
	}
	known := fmt.Sprint("--topic expired --topic expired-too --config cleanup.policy=delete --config retention.ms=",
		siteRetention.Milliseconds())
	return attempt{args: s.policyFlags(known), worked: func(kafka.Result) {
		for topic, start := range starts {
			s.keepFrom(topic, start)
		}
	}}
}

func compactKeys(s *site) attempt {
	active := slices.Max(s.segments("compacted"))
	return attempt{args: s.policyFlags("--topic compacted --config cleanup.policy=compact"), worked: func(kafka.Result) {
		all, latest := s.want.records["compacted"], map[string]int64{}
		for _, r := range all[:active] {
			latest[string(r.Key)] = r.Offset
		}
		kept := slices.DeleteFunc(slices.Clone(all), func(r kafka.Record) bool { return r.Offset < latest[string(r.Key)] })
		if len(kept) == len(all) {
			s.t.Fatal("the workload left nothing to compact")
		}
		s.want.records["compacted"] = kept
	}}
}

func trimming(topic string) func(*site) attempt {
	return func(s *site) attempt {
		const start = 61
		args := fmt.Sprint("--topic ", topic, " --before-offset ", start)
		return attempt{args: args, worked: func(kafka.Result) { s.keepFrom(topic, start) }}
	}
}

// eraseOffsets takes the log's last batch among others. A tiered topic has only its active segment on disk.
func eraseOffsets(s *site) attempt {
	before := s.want.records["erased"]
	last := before[len(before)-1].Offset
	first := last - 12
	if s.kind.tiered {
		first = slices.Max(s.segments("erased"))
	}
	return attempt{args: fmt.Sprint("--topic erased --offset ", first, " --to-offset ", last), worked: func(kafka.Result) {
		s.want.records["erased"] = slices.DeleteFunc(slices.Clone(before), func(r kafka.Record) bool { return r.Offset >= first })
	}}
}

func appendTo(topic string) func(*site) attempt {
	return func(s *site) attempt {
		before := s.want.records[topic]
		added := before[len(before)-1]
		added.Offset, added.Key, added.Value, added.Headers = added.Offset+1, []byte("k"), []byte("v"), added.Headers[:0]
		return attempt{
			args:   "--topic " + topic + " --input json",
			input:  fmt.Sprintf(`{"key":"k","value":"v","timestamp":%d}`, added.Timestamp),
			worked: func(kafka.Result) { s.want.records[topic] = append(slices.Clone(before), added) },
		}
	}
}

// repairing spoils a file in the first log dir.
func repairing(s *site, file, args string) attempt {
	const garbage = "not what a broker wrote"
	path := filepath.Join(s.broker.LogDir(), file)
	return attempt{args: args, damaged: path, garbage: garbage, worked: func(kafka.Result) {
		if now, err := os.ReadFile(path); err != nil || string(now) == garbage {
			s.t.Errorf("%s was not rebuilt: %v", file, err)
		}
	}}
}

// recoverLogs leaves the broker no excuse to recover, so it complains if kdir has not.
func recoverLogs(s *site) attempt {
	return attempt{
		args:    "--recover",
		damaged: filepath.Join(s.broker.LogDir(), ".kafka_cleanshutdown"),
		worked: func(kafka.Result) {
			_, err := os.Stat(filepath.Join(s.broker.LogDir(), ".kafka_cleanshutdown"))
			must(s.t, err)
		},
	}
}

func shaping(s *site, topic string, partitions int, args string) attempt {
	return attempt{
		args:   args,
		worked: func(kafka.Result) { s.want.partitions[topic], s.want.maxBytes[topic] = partitions, setMaxBytes },
	}
}

func deleting(topic, args string) func(*site) attempt {
	return func(s *site) attempt {
		return attempt{args: args, worked: func(kafka.Result) { delete(s.want.partitions, topic) }}
	}
}
