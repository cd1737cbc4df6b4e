package startup

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/storetest"
)

func TestSettings(t *testing.T) {
	t.Parallel()
	const invalid, ignored = "invalid_setting blocks_start server.properties", "ignored_setting warning server.properties"
	for lines, want := range map[string][]string{
		"message.max.bytes=2.197152e+07":                           {invalid},
		"log.retention.hours=0":                                    {invalid},
		"num.io.threads=${THREADS}":                                {invalid},
		"num.io.threads=${env:THREADS}\nconfig.providers=env":      nil,
		"process.roles=broker controller":                          {invalid},
		"listeners=localhost:9092":                                 {invalid},
		"listeners=plaintext://[::1]:9092, CONTROLLER://:9093":     nil,
		"listeners=PLAINTEXT://:9092,A://:9094,CONTROLLER://:9093": {invalid},
		"advertised.listeners=PLAINTEXT://0.0.0.0:9092":            {invalid},
		"advertised.listeners=PLAINTEXT://${HOST}:9092":            {invalid},
		"listeners=${env:LISTENERS}\nconfig.providers=env":         nil,
		"controller.quorum.voters=2@localhost:9093":                {invalid},
		"broker.id=2":                 {invalid},
		"replica.lag.time.max.ms=100": {invalid},
		"log.dir=volume":              {ignored},
		"log.dir=./data/":             nil,
		"--override log.dir=data":     {ignored},
		"log.retention.days=9":        {ignored},
		"plugin.setting=anything":     nil,
	} {
		t.Run(lines, func(t *testing.T) {
			requireFound(t, storetest.LoadDisk(t, storetest.Build(t, storetest.Node{Properties: lines})), want...)
		})
	}
}

// unknownRecord is of a type that no release has.
type unknownRecord struct{ kraft.TopicRecord }

func (*unknownRecord) Encode(int16) []byte { return []byte{1, 99, 0, 0} }

func TestMetadataThatStopsABroker(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		record kraft.Encodable
		want   Kind
	}{
		{&unknownRecord{}, DamagedMetadata},
		{&kraft.TopicRecord{Name: "t", ID: kraft.NewUUID()}, DamagedMetadata},
		{&kraft.RemoveTopicRecord{ID: kraft.NewUUID()}, DamagedMetadata},
		{&kraft.ConfigRecord{Resource: kraft.ResourceTopic, Name: "t", Key: "retention.ms", Value: new("7d")}, InvalidSetting},
	} {
		dir := smallNode(t, false)
		writeMetadata(t, dir, func(*store.Metadata) []kraft.Encodable { return []kraft.Encodable{c.record} })
		if report := check(t, dir); report.WillStart || only(t, report, c.want).Effect != BlocksStart {
			t.Errorf("it starts after %+v", c.record)
		}
	}
}

func TestNewerMetadataGetsNoVerdict(t *testing.T) {
	t.Parallel()
	dir := smallNode(t, false)
	writeMetadata(t, dir, func(*store.Metadata) []kraft.Encodable {
		return []kraft.Encodable{
			&kraft.FeatureLevelRecord{Name: kraft.FeatureMetadataVersion, Level: kraft.LevelLatest + 1},
			&unknownRecord{},
		}
	})
	if report := check(t, dir); report.WillStart || !report.Partial || len(report.Findings) > 0 || report.Verdict() == nil {
		t.Errorf("got %+v", report)
	}
}

func TestAnOfflineDirIsFoundBesideTheBrokerAndAfterIt(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "kraft-4.4-jbod-killed")
	disk := storetest.LoadDisk(t, dir)
	broker, err := store.Lock(store.Options{LogDirs: []string{filepath.Join(dir, "meta"), filepath.Join(dir, "disk1")}, FS: disk})
	storetest.Must(t, err)
	requireFound(t, disk, "offline_dir fails_dir disk2")
	storetest.Must(t, broker.Close())

	online := open(t, disk).Dirs[0].ID()
	writeMetadata(t, dir, func(m *store.Metadata) []kraft.Encodable {
		return []kraft.Encodable{&dirFailure{epoch: m.Brokers[1].Epoch, online: online}}
	})
	requireFound(t, storetest.LoadDisk(t, dir), "offline_dir warning disk2")
}

// dirFailure is the change of registration that leaves broker 1 with one log dir.
type dirFailure struct {
	kraft.TopicRecord
	epoch  int64
	online kraft.UUID
}

func (f *dirFailure) Encode(int16) []byte {
	return slices.Concat(
		[]byte{1, 17, 2, 0, 0, 0, 1},
		binary.BigEndian.AppendUint64(nil, uint64(f.epoch)),
		[]byte{1, 2, 17, 2},
		f.online[:],
	)
}

func TestAZooKeeperDirUnderKRaftSettingsIsNotAdopted(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "zk-3.9")
	put(t, dir, "server.properties", "process.roles=broker,controller\nnode.id=1\nlog.dirs=data\n")
	if f := only(t, check(t, dir), MissingMetadata); f.Effect != LosesRecords || f.Advice == restoreMetadata {
		t.Errorf("got %+v", f)
	}
}

func TestAControllerThatKnowsNoBrokerIsAWarning(t *testing.T) {
	t.Parallel()
	dir := storetest.Build(t, storetest.Node{Properties: "process.roles=controller\nlisteners=CONTROLLER://:9093"})
	storetest.Must(t, os.Mkdir(filepath.Join(dir, "data/lost+found"), 0o700))
	requireFound(t, storetest.LoadDisk(t, dir), "missing_metadata warning data/"+metadataLogName)
}

// asBroker makes the settings those of a node that is no controller.
const asBroker = "process.roles=broker\nnode.id=1\nlog.dirs=data\ncontroller.listener.names=CONTROLLER\ncontroller.quorum.voters=7@127.0.0.1:1\n"

// aclRemoval removes an ACL that was never made.
type aclRemoval struct{ kraft.TopicRecord }

func (*aclRemoval) Encode(int16) []byte {
	return slices.Concat([]byte{1, 19, 0}, make([]byte, 16), []byte{0})
}

func TestARecordThatFitsNoEarlierOneStopsOnlyAController(t *testing.T) {
	t.Parallel()
	for _, record := range []kraft.Encodable{&dirFailure{epoch: 1 << 40}, &aclRemoval{}} {
		dir := storetest.Fixture(t, "kraft-4.4")
		writeMetadata(t, dir, func(*store.Metadata) []kraft.Encodable { return []kraft.Encodable{record} })
		requireFound(t, storetest.LoadDisk(t, dir), "damaged_metadata blocks_start data/"+metadataLogName)
		put(t, dir, "server.properties", asBroker)
		requireFound(t, storetest.LoadDisk(t, dir), "damaged_metadata warning data/"+metadataLogName)
	}
}

func TestSettingsThatOnlySomePossibleReleasesTakeGetNoVerdict(t *testing.T) {
	t.Parallel()
	for protocol, starts := range map[string]bool{"3.3": false, "3.6": true} { // 3.6 first lets IPv4 and IPv6 share a port
		dir := storetest.Fixture(t, "zk-3.9")
		put(t, dir, "server.properties", read(t, dir, "server.properties")+"\ninter.broker.protocol.version="+protocol+
			"\nlisteners=PLAINTEXT://127.0.0.1:9092,SSL://[::1]:9092\n")
		if report := check(t, dir); report.WillStart != starts || report.Partial == starts || len(report.Findings) > 0 {
			t.Errorf("with the protocol %s: %+v", protocol, report)
		}
	}
}

func TestABrokerWithNewDisksIsToldToFormatThem(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	put(t, dir, "server.properties", asBroker)
	if advice := only(t, check(t, dir), MissingIdentity).Advice; !strings.Contains(advice, "kafka-storage format") ||
		strings.Contains(advice, "controller") {
		t.Error(advice)
	}
}

func TestABrokerWithANewMetadataDiskGetsTheControllersLog(t *testing.T) {
	t.Parallel()
	dir := smallNode(t, false)
	storetest.Must(t, os.RemoveAll(filepath.Join(dir, "data", metadataLogName)))
	put(t, dir, "server.properties", asBroker+"metadata.log.dir=meta\n")
	if advice := only(t, check(t, dir), MissingIdentity).Advice; !strings.Contains(advice, "kafka-storage format") ||
		!strings.Contains(advice, "put a copy") {
		t.Error(advice)
	}
}
