//go:build interop

package interop

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"kdir/interop/internal/kafka"
	"kdir/store"
	"kdir/store/kraft"
)

// Files of the fixtures. orders-0 has 937 records in cleanFixture.
const (
	secondSegment = "data/orders-0/00000000000000000140"
	activeSegment = "data/orders-0/00000000000000000758"
	cleanStop     = "data/.kafka_cleanshutdown"
	recoveryFile  = "data/recovery-point-offset-checkpoint"
	metadataLog   = "data/__cluster_metadata-0/"
	newestImage   = metadataLog + "00000000000000000128-0000000001.checkpoint"
	otherID       = "b3RoZXItb3RoZXItb3RoZQ"
)

// secondBatch returns where the batch of offsets 164 to 187 lies in secondSegment.
func (d damaged) secondBatch() (start, end int) {
	data := d.read(secondSegment + ".log")
	for binary.BigEndian.Uint64(data[start:]) != 164 {
		start += 12 + int(binary.BigEndian.Uint32(data[start+8:]))
	}
	return start, start + 12 + int(binary.BigEndian.Uint32(data[start+8:]))
}

func (d damaged) flipSecondBatch() {
	_, end := d.secondBatch()
	d.flip(secondSegment+".log", end-3)
}

func (d damaged) cutSecondBatch() {
	start, end := d.secondBatch()
	data := string(d.read(secondSegment + ".log"))
	d.write(secondSegment+".log", data[:start]+data[end:])
}

func ordersFrom(first, last int64) func(kafka.Record) bool {
	return func(r kafka.Record) bool {
		return r.Topic == "orders" && r.Partition == 0 && first <= r.Offset && r.Offset <= last
	}
}

func repairWith(args ...string) func(damaged) { return func(d damaged) { d.repair(args...) } }

func repairSegments(d damaged) {
	d.Kdir("segments", "repair", "--topic", "orders", "--partition", "0", "--yes").OK()
	d.repair()
}

// refusedThen is for a fault that only the operator can fix.
func refusedThen(byHand func(damaged)) func(damaged) {
	return func(d damaged) {
		d.Kdir("log-dirs", "repair", "--yes").Exits(1)
		byHand(d)
		d.repair()
	}
}

var segmentDamage = []damageRow{
	{name: "flipped byte, clean stop", damage: damaged.flipSecondBatch, fix: repairSegments, lost: ordersFrom(164, 187)},
	{
		name:     "flipped byte, no index",
		damage:   func(d damaged) { d.flipSecondBatch(); d.remove(secondSegment + ".index") },
		findings: []string{"damaged_log loses_records", "missing_index warning"}, unrepaired: 763,
		fix: repairSegments, lost: ordersFrom(164, 187),
	},
	{
		name:     "flipped byte, unclean",
		damage:   func(d damaged) { d.flipSecondBatch(); d.remove(cleanStop, recoveryFile) },
		findings: []string{"damaged_log loses_records"}, unrepaired: 164,
		fix: repairSegments, lost: ordersFrom(164, 187),
	},
	{
		name:     "batch cut out, no index",
		damage:   func(d damaged) { d.cutSecondBatch(); d.remove(secondSegment + ".index") },
		findings: []string{"missing_index warning"}, unrepaired: 913, lost: ordersFrom(164, 187),
	},
	{
		name:       "batch cut out, unclean",
		damage:     func(d damaged) { d.cutSecondBatch(); d.remove(cleanStop, recoveryFile) },
		unrepaired: 913, fix: repairWith("--recover"), lost: ordersFrom(164, 187),
	},
	{
		name:     "torn tail, marker kept",
		damage:   func(d damaged) { d.tear(activeSegment + ".log") },
		findings: []string{"damaged_log loses_records"}, fix: repairSegments, lost: ordersFrom(934, 936),
	},
	{
		name:       "torn tail, no marker",
		damage:     func(d damaged) { d.tear(activeSegment + ".log"); d.remove(cleanStop) },
		unrepaired: 934, fix: repairWith("--recover"), lost: ordersFrom(934, 936),
	},
	{
		name:     "no time index",
		damage:   func(d damaged) { d.remove(secondSegment + ".timeindex") },
		findings: []string{"missing_index warning"}, unrepaired: 937, fix: repairSegments,
	},
	{
		name: "padded time index of a closed segment",
		damage: func(d damaged) {
			d.write(secondSegment+".timeindex", string(d.read(secondSegment+".timeindex"))+strings.Repeat("\x00", 1200))
		},
		findings: []string{"bad_time_index loses_records"},
	},
	{
		name: "unfinished swaps",
		damage: func(d damaged) {
			for _, kind := range []string{".log", ".index", ".timeindex"} {
				d.write(secondSegment+kind+".swap", string(d.read(secondSegment+kind)))
			}
			d.write("data/orders-1/00000000000000000000.log.cleaned", "half")
			d.write("data/orders-2/00000000000000000001.index", "")
		},
		findings: []string{"unfinished_swap warning"}, unrepaired: 937,
	},
	{
		name: "first segments deleted by hand", fixture: killedFixture,
		damage: func(d damaged) {
			d.remove("disk1/orders-0/*000.*", "disk1/orders-0/*140.*", "disk1/orders-0/*338.*")
		},
		unrepaired: 416, fix: repairWith("--recover"), lost: ordersFrom(0, 520),
	},
	{
		name: "forged clean stop", fixture: killedFixture,
		damage:   func(d damaged) { d.write("disk1/.kafka_cleanshutdown", "") },
		findings: []string{"false_clean_stop loses_records"},
	},
}

func zeroed(name string) func(damaged) { return func(d damaged) { d.zero(name) } }

var checkpointDamage = []damageRow{
	{name: "NUL recovery points", damage: zeroed(recoveryFile), findings: []string{"malformed_checkpoint blocks_start"}},
	{
		name:     "NUL high watermarks",
		damage:   zeroed("data/replication-offset-checkpoint"),
		findings: []string{"malformed_checkpoint blocks_start"},
	},
	{
		name:     "NUL leader epochs",
		damage:   zeroed("data/orders-0/leader-epoch-checkpoint"),
		findings: []string{"malformed_checkpoint blocks_start"},
	},
	{
		name: "NUL log starts", damage: zeroed("data/log-start-offset-checkpoint"),
		findings: []string{"malformed_checkpoint blocks_start"}, fix: repairWith("--yes"), back: 100,
	},
	{
		name: "NUL cleaner offsets", cleaner: true,
		damage:   func(d damaged) { d.write("data/cleaner-offset-checkpoint", "\x00\x00\x00\x00") },
		findings: []string{"malformed_checkpoint blocks_start"},
	},
	{
		name:     "log starts saved with a BOM",
		damage:   func(d damaged) { d.replace("data/log-start-offset-checkpoint", "0\n1\n", "\ufeff0\n1\n") },
		findings: []string{"malformed_checkpoint blocks_start"}, fix: repairWith("--yes"),
	},
	{
		name:     "blank line after the recovery points",
		damage:   func(d damaged) { d.write(recoveryFile, string(d.read(recoveryFile))+"\n") },
		findings: []string{"malformed_checkpoint blocks_start"},
	},
	{
		name: "CRLF in all checkpoints",
		damage: func(d damaged) {
			for _, name := range []string{recoveryFile, "data/replication-offset-checkpoint", "data/log-start-offset-checkpoint", "data/orders-0/leader-epoch-checkpoint"} {
				d.replace(name, "\n", "\r\n")
			}
		},
		unrepaired: 937,
	},
	{
		name: "NUL recovery points in one dir of two", fixture: killedFixture,
		damage: zeroed("disk2/recovery-point-offset-checkpoint"), findings: []string{"malformed_checkpoint fails_dir"},
	},
	{
		name: "NUL leader epochs in a deleted partition",
		damage: func(d damaged) {
			d.write("data/gone-0.3bee6166c20940ebb5c2d41c21fd0dd8-delete/leader-epoch-checkpoint", "\x00\x00")
		},
		findings: []string{"malformed_checkpoint blocks_start"},
	},
	{
		name:     "log start past the end",
		damage:   func(d damaged) { d.replace("data/log-start-offset-checkpoint", "0\n1\n", "0\n2\norders 0 5000\n") },
		findings: []string{"log_start_past_end loses_records"},
		fix: refusedThen(
			func(d damaged) { d.replace("data/log-start-offset-checkpoint", "0\n2\norders 0 5000\n", "0\n1\n") },
		),
	},
	{
		name: "partition moved with mv", fixture: killedFixture,
		damage:   func(d damaged) { d.rename("disk2/trimmed-0", "disk1/trimmed-0") },
		findings: []string{"log_start_left_behind loses_records"}, fix: repairWith("--yes"),
	},
}

var identityDamage = []damageRow{
	{
		name:     "no meta.properties",
		damage:   func(d damaged) { d.rename("data/meta.properties", "old.properties") },
		findings: []string{"missing_meta_properties blocks_start"},
		fix:      refusedThen(func(d damaged) { d.repair("--cluster-id", d.value("old.properties", "cluster.id")) }),
	},
	{
		name: "no meta.properties in one dir", fixture: killedFixture,
		damage: func(d damaged) { d.remove("disk2/meta.properties") }, findings: []string{"missing_meta_properties blocks_start"},
	},
	{
		name:     "NUL meta.properties",
		fixture:  killedFixture,
		damage:   zeroed("disk2/meta.properties"),
		findings: []string{"malformed_meta_properties blocks_start"},
	},
	{
		name: "node id that is no number", fixture: killedFixture,
		damage:   func(d damaged) { d.replace("disk2/meta.properties", "node.id=1", "node.id=one") },
		findings: []string{"malformed_meta_properties fails_dir"},
	},
	{
		name:     "another node id",
		damage:   func(d damaged) { d.replace("data/meta.properties", "node.id=1", "node.id=2") },
		findings: []string{"wrong_node_id blocks_start"},
		fix:      refusedThen(func(d damaged) { d.replace("data/meta.properties", "node.id=2", "node.id=1") }),
	},
	{
		name: "another cluster id", fixture: killedFixture,
		damage: func(d damaged) {
			d.replace("disk2/meta.properties", d.value("disk2/meta.properties", "cluster.id"), otherID)
		},
		findings: []string{"wrong_cluster_id blocks_start"},
		fix:      refusedThen(func(d damaged) { d.remove("disk2/meta.properties") }),
	},
	{
		name: "meta.properties copied between dirs", fixture: killedFixture,
		damage:   func(d damaged) { d.write("disk1/meta.properties", string(d.read("disk2/meta.properties"))) },
		findings: []string{"wrong_directory_id blocks_start"},
	},
	{
		name: "directory id that is not the voter's",
		damage: func(d damaged) {
			d.replace("data/meta.properties", d.value("data/meta.properties", "directory.id"), otherID)
		},
		findings: []string{"wrong_directory_id blocks_start"},
	},
	{
		name: "disk not mounted", fixture: killedFixture,
		damage:   func(d damaged) { d.rename("disk2", "unmounted"); must(d.t, os.Mkdir(d.path("disk2"), 0o755)) },
		findings: []string{"missing_meta_properties blocks_start"},
		fix:      refusedThen(func(d damaged) { d.remove("disk2"); d.rename("unmounted", "disk2") }),
	},
	{
		name:     "NUL partition.metadata",
		damage:   zeroed("data/orders-0/partition.metadata"),
		findings: []string{"malformed_topic_id blocks_start"},
	},
	{
		name:     "empty partition.metadata",
		damage:   func(d damaged) { d.write("data/orders-0/partition.metadata", "") },
		findings: []string{"malformed_topic_id blocks_start"},
	},
	{
		name:     "no partition.metadata",
		damage:   func(d damaged) { d.remove("data/orders-0/partition.metadata") },
		findings: []string{"missing_topic_id loses_records"},
	},
}

var layoutDamage = []damageRow{
	{
		name:   "many at once",
		always: true,
		damage: func(d damaged) {
			must(d.t, os.Mkdir(d.path("data/lost+found"), 0o700))
			d.write("data/orders-0/cut-140.log", "x")
			d.remove("data/orders-1/partition.metadata", secondSegment+".index")
			for _, name := range []string{recoveryFile, "data/replication-offset-checkpoint", "data/orders-2/partition.metadata",
				"data/ledger-0/leader-epoch-checkpoint", newestImage} {
				d.zero(name)
			}
		},
		findings: []string{
			"foreign_directory blocks_start",
			"misnamed_file blocks_start",
			"missing_topic_id loses_records",
			"missing_index warning",
			"malformed_checkpoint blocks_start",
			"malformed_topic_id blocks_start",
			"damaged_snapshot blocks_start",
		},
	},
	{
		name:     "lost+found",
		damage:   func(d damaged) { must(d.t, os.Mkdir(d.path("data/lost+found"), 0o700)) },
		findings: []string{"foreign_directory blocks_start"},
	},
	{
		name: "lost+found in the metadata dir", fixture: killedFixture,
		damage: func(d damaged) { must(d.t, os.Mkdir(d.path("meta/lost+found"), 0o700)) }, unrepaired: 937,
	},
	{
		name:     "backup inside the log dir",
		damage:   func(d damaged) { d.copyDir("data/orders-0", "data/orders-0.bak") },
		findings: []string{"foreign_directory blocks_start"},
		fix:      refusedThen(func(d damaged) { d.rename("data/orders-0.bak", "orders-0.bak") }),
	},
	{
		name: "files that the broker ignores",
		damage: func(d damaged) {
			for _, name := range []string{"data/notes.txt", secondSegment + ".log.cut-1234", "data/orders-0/cut-140.bin", secondSegment + ".old.log"} {
				d.write(name, "x")
			}
		},
		unrepaired: 937,
	},
	{
		name:     "a .log that is no offset",
		damage:   func(d damaged) { d.write("data/orders-0/cut-140.log", "x") },
		findings: []string{"misnamed_file blocks_start"},
	},
	{
		name:     "a .snapshot that is no offset",
		damage:   func(d damaged) { d.write("data/orders-0/old.snapshot", "x") },
		findings: []string{"misnamed_file blocks_start"},
	},
	{
		name:     "a segment without its zeros",
		damage:   func(d damaged) { d.rename(secondSegment+".log", "data/orders-0/140.log") },
		findings: []string{"misnamed_file loses_records"}, unrepaired: 739,
		fix: refusedThen(func(d damaged) { d.rename("data/orders-0/140.log", secondSegment+".log") }),
	},
	{
		name: "stray",
		damage: func(d damaged) {
			d.copyDir("data/orders-0", "data/old-0")
			d.write("data/old-0/partition.metadata", "version: 0\ntopic_id: "+otherID)
		},
		findings: []string{"stray loses_records"}, unrepaired: 937,
		fix: refusedThen(repairWith("--delete-stray", "old-0", "--yes")),
	},
	{
		name: "equal twins", fixture: killedFixture,
		damage:   func(d damaged) { d.copyDir("disk2/trimmed-0", "disk1/trimmed-0") },
		findings: []string{"duplicate_partition blocks_start"}, fix: repairWith("--yes"),
	},
	{
		name: "different twins", fixture: killedFixture,
		damage:   func(d damaged) { d.copyDir("disk1/orders-0", "disk2/orders-0"); d.remove("disk2/orders-0/*758.*") },
		findings: []string{"duplicate_partition blocks_start"},
		fix:      refusedThen(func(d damaged) { d.repair("--delete-stray", d.path("disk2/orders-0"), "--yes") }),
	},
	{
		name:     "partition gone",
		damage:   func(d damaged) { d.rename("data/orders-0", "orders-0") },
		findings: []string{"missing_partition loses_records"},
		fix:      refusedThen(func(d damaged) { d.rename("orders-0", "data/orders-0") }),
	},
}

// unknownRecord is of a type that no release has.
type unknownRecord struct{ kraft.TopicRecord }

func (*unknownRecord) Encode(int16) []byte { return []byte{1, 99, 0, 0} }

func appended(r kraft.Encodable) func(damaged) {
	return func(d damaged) {
		d.copyDir(metadataLog, "backup")
		w, err := store.Lock(store.Options{ServerProperties: d.Properties})
		must(d.t, err)
		must(d.t, errors.Join(w.AppendMetadata(time.Now(), []kraft.Encodable{r}), w.Close()))
	}
}

func restoreMetadata(d damaged) {
	d.remove(strings.TrimSuffix(metadataLog, "/"))
	d.rename("backup", metadataLog)
}

func badSetting(name, line string) damageRow {
	return damageRow{
		name: name, findings: []string{"invalid_setting blocks_start"},
		damage: func(d damaged) { d.write("server.properties", string(d.read("server.properties"))+"\n"+line) },
		fix:    refusedThen(func(d damaged) { d.replace("server.properties", line, "") }),
	}
}

var settingDamage = []damageRow{
	badSetting("setting with an exponent", "message.max.bytes=2.197152e+07"),
	badSetting("setting left unexpanded", "num.io.threads=${THREADS}"),
	badSetting("setting of a listener without a name", "advertised.listeners=127.0.0.1:9092"),
	{
		name: "setting of a topic",
		damage: appended(
			&kraft.ConfigRecord{Resource: kraft.ResourceTopic, Name: "orders", Key: "retention.ms", Value: new("7d")},
		),
		findings: []string{"invalid_setting blocks_start"},
		fix: refusedThen(func(d damaged) {
			d.Kdir("configs", "alter", "--topic", "orders", "--add-config", "retention.ms=-1", "--yes").OK()
		}),
	},
}

var metadataDamage = []damageRow{
	{
		name:     "replay of an unknown record",
		damage:   appended(&unknownRecord{}),
		findings: []string{"damaged_metadata blocks_start"},
		fix:      refusedThen(restoreMetadata),
	},
	{
		name: "replay of a topic made twice",
		damage: func(d damaged) {
			id, err := kraft.ParseUUID(strings.Fields(string(d.read("data/empty-0/partition.metadata")))[3])
			must(d.t, err)
			appended(&kraft.TopicRecord{Name: "empty", ID: id})(d)
		},
		findings: []string{"damaged_metadata blocks_start", "stray warning"}, fix: refusedThen(restoreMetadata),
	},
	{
		name: "replay of an offset out of place",
		damage: func(d damaged) {
			const segment = metadataLog + "00000000000000000000.log"
			end := len(d.read(segment))
			appended(&kraft.FeatureLevelRecord{Name: "share.version", Level: 1})(d)
			d.flip(segment, end+2)
		},
		findings: []string{"damaged_metadata loses_records"}, fix: refusedThen(restoreMetadata),
	},
	{
		name:     "flipped byte in the snapshot",
		damage:   func(d damaged) { d.flip(newestImage, 2000) },
		findings: []string{"damaged_snapshot blocks_start"},
	},
	{
		name:     "empty snapshot",
		damage:   func(d damaged) { d.write(newestImage, "") },
		findings: []string{"damaged_snapshot blocks_start"},
	},
	{
		name:     "NUL quorum-state",
		damage:   zeroed(metadataLog + "quorum-state"),
		findings: []string{"malformed_quorum_state blocks_start"},
	},
	{
		name:     "NUL metadata epochs",
		damage:   zeroed(metadataLog + "leader-epoch-checkpoint"),
		findings: []string{"malformed_checkpoint blocks_start"},
	},
	{
		name:     "NUL metadata topic id",
		damage:   zeroed(metadataLog + "partition.metadata"),
		findings: []string{"malformed_topic_id blocks_start"},
	},
	{
		name: "flipped byte in the metadata log",
		damage: func(d damaged) {
			d.copyDir(metadataLog, "backup")
			d.flip(metadataLog+"00000000000000000000.log", 3000)
		},
		findings: []string{"damaged_metadata loses_records"},
		fix:      refusedThen(restoreMetadata),
	},
	{
		name: "metadata log in a data dir", fixture: killedFixture,
		damage:   func(d damaged) { d.rename("meta/__cluster_metadata-0", "disk1/__cluster_metadata-0") },
		findings: []string{"misplaced_metadata blocks_start"},
		fix:      refusedThen(func(d damaged) { d.rename("disk1/__cluster_metadata-0", "meta/__cluster_metadata-0") }),
	},
}

var hostDamage = []damageRow{
	{
		name: "files left by root",
		damage: func(d damaged) {
			if os.Geteuid() != 0 {
				d.t.Skip("only root can run a broker as another user")
			}
			d.RunAs(4321)
			must(d.t, os.Chown(d.path(activeSegment+".log"), 0, 0))
			must(d.t, os.Chown(d.path("data/orders-1"), 0, 0))
		},
		findings: []string{"no_access blocks_start"},
	},
	{name: "no free space", damage: leaveFree(0), findings: []string{"no_space blocks_start"}, fix: refusedThen(freeSpace)},
	{name: "4 KiB free, clean stop", damage: leaveFree(4096), findings: []string{"no_space warning"}, fix: freeSpace},
	{
		name:     "4 KiB free, unclean",
		damage:   func(d damaged) { d.remove(cleanStop, recoveryFile); leaveFree(4096)(d) },
		findings: []string{"no_space blocks_start"}, fix: refusedThen(freeSpace),
	},
	{
		name:     "8 KiB free, unclean",
		damage:   func(d damaged) { d.remove(cleanStop, recoveryFile); leaveFree(8192)(d) },
		findings: []string{"no_space warning"}, fix: freeSpace,
	},
}

// leaveFree puts the log dir on a volume of its own, and fills that.
func leaveFree(bytes int64) func(damaged) {
	return func(d damaged) {
		volume, err := kafka.SmallVolume(d.t, 32<<20)
		if err != nil {
			d.t.Skip(err)
		}
		d.moveTo("data", volume)
		ballast := kafka.FillVolume(d.t, volume)
		info, err := os.Stat(ballast)
		must(d.t, err)
		must(d.t, os.Truncate(ballast, info.Size()-bytes))
	}
}

func freeSpace(d damaged) {
	data, err := os.Readlink(d.path("data"))
	must(d.t, err)
	must(d.t, os.Remove(filepath.Join(filepath.Dir(data), "ballast")))
}
