// Package kafka runs real Apache Kafka brokers, Kafka's tools and the kdir
// binary for the interop tests and the benchmarks.
//
// Everything listens on loopback, fails the test on an error, and ends with the
// test. Properties and configs are given as "key=value" strings.
package kafka

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Version is a release of Apache Kafka.
type Version string

// The releases that kdir is tested against.
const (
	V4 Version = "4.4.0"
	V3 Version = "3.9.2"

	// The oldest of each major release with KRaft. EachVersion leaves them out.
	V40 Version = "4.0.2"
	V33 Version = "3.3.2"
)

// FullSpeed gives every JVM its normal settings, and brokers theirs, as a fair
// benchmark needs. Otherwise they are tuned to start cheaply.
var FullSpeed bool

// EachVersion runs test as a parallel subtest for each release. The short form has only the newest.
func EachVersion(t *testing.T, test func(t *testing.T, v Version)) {
	versions := []Version{V4}
	if Full {
		versions = append(versions, V3)
	}
	for _, v := range versions {
		t.Run(string(v), func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

// SegmentBytes returns the topic config for a segment size, which 4.x takes
// under another name when it is below 1 MiB.
func (v Version) SegmentBytes(size int) string {
	if v == V4 && size < 1<<20 {
		return fmt.Sprint("internal.segment.bytes=", size)
	}
	return fmt.Sprint("segment.bytes=", size)
}

// Tool runs one of Kafka's tools to its end. The name is that of its script
// without "kafka-" and ".sh", a class, or the path of a Java source file.
func (v Version) Tool(t testing.TB, name string, args ...string) Result {
	t.Helper()
	j := v.java(t, name, args...)
	result := Run(t, j.Cmd)
	j.keepArchive(result.Code == 0)
	return result
}

// Command is Tool for a caller that sets the input or runs it in the background.
func (v Version) Command(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	return v.java(t, name, args...).Cmd
}

func (v Version) mainClass(tool string) string {
	const tools = "org.apache.kafka.tools."
	classes := map[string]string{
		"server-start":        "kafka.Kafka",
		"storage":             "kafka.tools.StorageTool",
		"configs":             tools + "ConfigCommand",
		"console-consumer":    tools + "consumer.ConsoleConsumer",
		"console-producer":    tools + "ConsoleProducer",
		"consumer-groups":     tools + "consumer.group.ConsumerGroupCommand",
		"delete-records":      tools + "DeleteRecordsCommand",
		"dump-log":            tools + "DumpLogSegments",
		"get-offsets":         tools + "GetOffsetShell",
		"log-dirs":            tools + "LogDirsCommand",
		"producer-perf-test":  tools + "ProducerPerformance",
		"reassign-partitions": tools + "reassign.ReassignPartitionsCommand",
		"topics":              tools + "TopicCommand",
		"transactions":        tools + "TransactionsCommand",
		"verifiable-producer": tools + "VerifiableProducer",
		zooKeeperTool:         "org.apache.zookeeper.server.ZooKeeperServerMain",
	}
	if strings.HasPrefix(string(v), "3.") {
		classes["configs"] = "kafka.admin.ConfigCommand"
		classes["console-producer"] = "kafka.tools.ConsoleProducer"
		classes["dump-log"] = "kafka.tools.DumpLogSegments"
	}
	if class, known := classes[tool]; known {
		return class
	}
	return tool
}

// jvm is a Java process. The first run of each main class records the classes
// that it loads, and later runs map that archive, which halves their start.
type jvm struct {
	*exec.Cmd
	archive   string
	recording string // where this run writes the archive, if there is none yet
}

func (v Version) java(t testing.TB, tool string, args ...string) jvm {
	t.Helper()
	java, err := exec.LookPath("java")
	if err != nil {
		t.Fatal(errMissingTools)
	}
	jars, err := v.jars()
	if err != nil {
		t.Fatal(err)
	}
	level, scratch, main := "error", t.TempDir(), v.mainClass(tool)
	if tool == "server-start" || tool == zooKeeperTool {
		level = "info"
	}
	options := []string{
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=" + level,
		"-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Djava.io.tmpdir=" + scratch, // a killed JVM leaves its native codecs there
		"-cp", filepath.Join(jars, "*"),
	}
	var j jvm
	if !FullSpeed {
		j.archive = archivePath(java, jars, main)
		options = append(options, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms128m", "-Xmx768m",
			"-XX:-UsePerfData", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "-Xlog:disable")
		if _, err := os.Stat(j.archive); err == nil {
			options = append(options, "-XX:SharedArchiveFile="+j.archive)
		} else if _, taken := recorded.LoadOrStore(j.archive, true); !taken {
			j.recording = fmt.Sprintf("%s.%d.tmp", j.archive, os.Getpid())
			options = append(options, "-XX:ArchiveClassesAtExit="+j.recording)
			t.Cleanup(func() { j.keepArchive(false) })
		}
	}
	j.Cmd = command(t, java, append(append(options, main), args...)...)
	return j
}

// recorded holds the archives that a JVM of this process is recording.
var recorded sync.Map

// archivePath depends on the JVM's build, since no other can read the archive.
func archivePath(java, jars, main string) string {
	if info, err := os.Stat(java); err == nil {
		java += info.ModTime().UTC().String()
	}
	if strings.HasSuffix(main, ".java") {
		main = "source"
	}
	return fmt.Sprintf("%s-%s-%08x.jsa", jars, main, crc32.ChecksumIEEE([]byte(java)))
}

// keepArchive publishes the recorded archive if the run was a typical one.
// Failing to costs only time.
func (j jvm) keepArchive(typical bool) {
	if j.recording == "" {
		return
	}
	if !typical || os.Rename(j.recording, j.archive) != nil {
		_ = os.Remove(j.recording)
		recorded.Delete(j.archive)
	}
}

var errMissingTools = errors.New("these tests run a real Kafka broker: install a JDK (17 or later) and Maven, " +
	"for example with `apt-get install default-jdk-headless maven` or `brew install openjdk maven`")

var fetching sync.Mutex

// jars returns the directory of the release's jars, fetching them on first use.
func (v Version) jars() (string, error) {
	return cachedJars(string(v), dependency("org.apache.kafka", "kafka_2.13", v, "")+
		dependency("org.apache.kafka", "kafka-tools", v, "")+dependency("org.slf4j", "slf4j-simple", "1.7.36", ""))
}

// tieredStorageJars returns the directory of the jar that holds LocalTieredStorage.
func (v Version) tieredStorageJars() (string, error) {
	const alone = "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>"
	return cachedJars(string(v)+"-tiered",
		dependency("org.apache.kafka", "kafka-storage", v, "<classifier>test-fixtures</classifier>"+alone))
}

func dependency(group, artifact string, v Version, more string) string {
	return fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version>%s</dependency>",
		group, artifact, v, more)
}

func cachedJars(name, dependencies string) (string, error) {
	fetching.Lock()
	defer fetching.Unlock()
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "kafka-jars", name)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	return dir, fetchJars(dir, dependencies)
}

const pom = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>kdir</groupId>
  <artifactId>interop</artifactId>
  <version>0</version>
  <dependencies>%s</dependencies>
</project>`

// fetchJars fills dir by a rename, so that another process sees all jars or none.
func fetchJars(dir, dependencies string) error {
	if _, err := exec.LookPath("mvn"); err != nil {
		return errMissingTools
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(dir), "fetch-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()

	if err := os.WriteFile(filepath.Join(work, "pom.xml"), fmt.Appendf(nil, pom, dependencies), 0o644); err != nil {
		return err
	}
	// A second logging back end would compete with slf4j-simple.
	mvn := exec.Command("mvn", "--quiet", "--batch-mode", "dependency:copy-dependencies",
		"-DoutputDirectory=jars", "-DexcludeArtifactIds=slf4j-reload4j,slf4j-log4j12,log4j-slf4j-impl")
	mvn.Dir = work
	if output, err := mvn.CombinedOutput(); err != nil {
		return fmt.Errorf("fetch Kafka %s with Maven: %w\n%s", filepath.Base(dir), err, output)
	}
	if err := os.Rename(filepath.Join(work, "jars"), dir); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}
