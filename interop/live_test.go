//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

// liveKdir runs kdir through a cluster, with a long timeout for a loaded machine.
func liveKdir(t *testing.T, servers, input string, args ...string) kafka.Result {
	t.Helper()
	command := kafka.KdirCommand(t, slices.Concat([]string{"--bootstrap-server", servers, "--timeout", "2m"}, args)...)
	command.Stdin = strings.NewReader(input)
	return kafka.Run(t, command)
}

// liveIncomparable are the JSON fields that only a disk shows, or that two
// back ends may rightly fill differently: ids, paths, and how records are batched.
var liveIncomparable = strings.Fields(`id log_dir size_bytes bytes notes next_retention_run new_segments first_offset last_offset
	deleted_segments freed_bytes commit_timestamp last_commit_timestamp synonyms dirs dir disk_bytes segments total volumes node target
	hidden`)

// liveComparable drops those, and the metrics that the protocol lacks.
func liveComparable(value any) any {
	switch v := value.(type) {
	case map[string]any:
		maps.DeleteFunc(v, func(key string, _ any) bool { return slices.Contains(liveIncomparable, key) })
		for key := range v {
			v[key] = liveComparable(v[key])
		}
	case []any:
		v = slices.DeleteFunc(v, func(item any) bool {
			object, _ := item.(map[string]any)
			name, _ := object["name"].(string)
			return strings.HasPrefix(name, "kdir_") && !strings.HasSuffix(name, "_offset") && name != "kdir_log_size_bytes"
		})
		for i := range v {
			v[i] = liveComparable(v[i])
		}
		return v
	}
	return value
}

func TestLiveScriptAgreesWithTheDisk(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile("testdata/both-back-ends.txt")
	must(t, err)
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		node := kafka.Start(t, v)
		node.CreateTopic("seed", 1)
		node.Produce(
			kafka.Workload{Topic: "seed", Codecs: kafka.AllCodecs(), Producer: kafka.Transactional, Aborts: 0.3, Batches: 20},
		)
		liveKdir(t, node.Addr, "", "groups", "reset-offsets", "--group", "old", "--topic", "seed", "--to-offset", "3").OK()
		node.Stop()
		stopped := node.Clone()
		node.Start()
		kafka.Eventually(t, "the coordinator",
			func() error { _, err := node.Admin().FetchOffsets(node.Context(), "old"); return err })

		for line := range strings.Lines(string(script)) {
			command, input, _ := strings.Cut(strings.TrimSpace(line), " < ")
			words := strings.Fields(command)
			if len(words) == 0 || words[0] == "#" {
				continue
			}
			args := slices.Concat(words[1:], []string{"-o", "json", "--now", "2020-01-01"})
			input = strings.ReplaceAll(input, ";", "\n")
			onDisk := kafka.KdirCommand(t, append(args, "--server-properties", stopped.Properties)...)
			onDisk.Stdin = strings.NewReader(input)
			var printed [2]any
			for i, result := range []kafka.Result{kafka.Run(t, onDisk), liveKdir(t, node.Addr, input, args...)} {
				if strconv.Itoa(result.Code) != words[0] {
					t.Errorf("%s: back end %d exits %d: %s", command, i, result.Code, result.Stderr)
				}
				if result.Stdout != "" {
					must(t, json.Unmarshal([]byte(result.Stdout), &printed[i]))
				}
			}
			if diff := cmp.Diff(liveComparable(printed[0]), liveComparable(printed[1])); diff != "" {
				t.Errorf("%s (-disk +live):\n%s", command, diff)
			}
		}
		stopped.Start()
		if diff := kafka.Diff(stopped.Consume(kafka.Uncommitted), node.Consume(kafka.Uncommitted)); diff != "" {
			t.Error(diff)
		}
		liveCheckMembers(t, node)
	})
}

func liveCheckMembers(t *testing.T, node *kafka.Node) {
	t.Helper()
	node.Client(kgo.ConsumerGroup("old"), kgo.ConsumeTopics("seed"), kgo.ClientID("reader"), kgo.DisableAutoCommit())
	kafka.Eventually(t, "the member", func() error {
		if out := liveKdir(t, node.Addr, "", "groups", "describe", "--group", "old",
			"-o", "kafka").OK().Stdout; !strings.Contains(out, "/127.0.0.1      reader") {
			return fmt.Errorf("%s", out)
		}
		return nil
	})
	liveWant(t,
		liveKdir(t, node.Addr, "", "groups", "reset-offsets", "--group", "old", "--to-latest", "--yes").Exits(1).Stderr,
		"1 member connected")
}

func liveWant(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
