//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

func TestReadsOfTheFixturesAreThoseOfKafkasConsumer(t *testing.T) {
	t.Parallel()
	fixtures := []string{"kraft-4.4"}
	if kafka.Full {
		fixtures = append(fixtures, "kraft-4.4-jbod-killed")
	}
	for _, fixture := range fixtures {
		dir := storetest.Fixture(t, fixture)
		node := kafka.Open(t, kafka.V4, dir)
		node.Start()
		for level, want := range map[string][]kafka.Record{"read_uncommitted": storetest.ExpectedRecords(t, dir), "read_committed": storetest.ExpectedCommitted(t, dir)} {
			args := []string{"records", "read", "-o", "json", "--encoding", "base64", "--isolation-level", level}
			live := liveKdir(t, node.Addr, "", args...).OK().Stdout
			if diff := kafka.Diff(want, storetest.JSONLines[kafka.Record](t, []byte(live))); diff != "" {
				t.Errorf("%s, %s: %s", fixture, level, diff)
			}
			if node.Kdir(args...).OK().Stdout != live {
				t.Errorf("%s, %s: the disk and the broker give other lines", fixture, level)
			}
		}
		node.Kill()
	}
}

func TestABakedDirectory(t *testing.T) {
	t.Parallel()
	dir, topics := filepath.Join(t.TempDir(), "baked"), filepath.Join(t.TempDir(), "topics.toml")
	must(
		t,
		os.WriteFile(
			topics,
			[]byte("[topics.orders]\npartitions = 2\nreplication-factor = 3\nconfigs = { \"min.insync.replicas\" = \"2\" }\n"),
			0o644,
		),
	)
	bake := func(input string, args ...string) {
		command := kafka.KdirCommand(t, append(args, "--log-dir", dir)...)
		command.Stdin = strings.NewReader(input)
		kafka.Run(t, command).OK()
	}
	bake("", "topics", "apply", "-f", topics, "--fit-replicas",
		"--override", "listeners=PLAINTEXT://127.0.0.1:19092,CONTROLLER://127.0.0.1:19093")
	bake("a\nb\nc\n", "records", "append", "--topic", "orders", "--partition", "0")
	bake("orders,0,2\n", "groups", "reset-offsets", "--group", "billing", "--from-file", "-")
	bake("", "configs", "alter", "--user", "ann", "--add-config", "producer_byte_rate=1MB")

	node := kafka.Open(t, kafka.V4, dir)
	node.Start()
	kafka.Eventually(t, "the commit", func() error {
		offsets, err := node.Admin().FetchOffsets(node.Context(), "billing")
		if found, _ := offsets.Lookup("orders", 0); err != nil || found.At != 2 {
			return fmt.Errorf("it is %d: %w", found.At, err)
		}
		return nil
	})
	liveWant(t, liveKdir(t, node.Addr, "", "configs", "describe", "--user", "ann", "-o", "json").OK().Stdout, "1000000")
	node.CheckWritable("orders")
	node.CheckLog()
}
