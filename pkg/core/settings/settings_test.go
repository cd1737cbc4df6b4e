package settings

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"kdir/pkg/base/failure"
)

const sample = `# é
context = "prod"
output = "json"
[contexts.prod]
log-dir = ["/a", "/b"]
[topics."logs-app"]
configs = { retention.ms = "7d", "cleanup.policy" = ["compact", "delete"] }
assert = ["size < 10GB"]
[topics."logs-*"]
partitions = 3
configs = { "retention.ms" = 1000, min.cleanable.dirty.ratio = 0.25 }
[topics."*"]
partitions = 1
assert = "records > 0"
`

var flagNames = []string{"log-dir", "output"}

func load(t *testing.T, text string) (*File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kdir.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path, flagNames)
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestEveryEncodingMeansTheSame(t *testing.T) {
	for name, text := range map[string]string{
		"clean": sample, "BOM": "\ufeff" + sample, "CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "CR": strings.ReplaceAll(sample, "\n", "\r"),
		"UTF-16LE": inUTF16(binary.LittleEndian, "\ufeff"+sample), "UTF-16BE": inUTF16(binary.BigEndian, "\ufeff"+sample),
	} {
		file, err := load(t, text)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		chosen, err := file.Context("")
		if diff := cmp.Diff([]Flags{{"output": {"json"}}, {"log-dir": {"/a", "/b"}}},
			[]Flags{file.Defaults(), chosen}); diff != "" ||
			err != nil {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
		want := Topic{
			Name:       "logs-app",
			Partitions: 3,
			Assert:     []string{"records > 0", "size < 10GB"},
			Configs: map[string]string{
				"retention.ms":              "7d",
				"cleanup.policy":            "compact,delete",
				"min.cleanable.dirty.ratio": "0.25",
			},
		}
		if diff := cmp.Diff(want, file.Topic("logs-app")); diff != "" || file.Topics[2].Name != "*" {
			t.Errorf("%s: last table %s\n%s", name, file.Topics[2].Name, diff)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"[topic.a]":                                           "unknown key topic; did you mean topics?",
		"[topics.a]\npartition = 3":                           "did you mean partitions?",
		"[topics.audit.log]\npartitions = 3":                  "needs quotes",
		"[topics.a]\npartitions = 0":                          "whole number from 1",
		"[topics.a]\nconfigs = { a.b = 1, \"a.b\" = 2 }":      "sets a.b twice",
		"[topics.a.configs]\nretention.ms = 7d":               "kdir.toml:2:",
		"[[topics]]":                                          "must be a table",
		"[contexts.a]\nnow = \"2026-01-01\"":                  "pass --now each time",
		"output = “json”":                                     "curly quotes",
		inUTF16(binary.LittleEndian, "output = \"json\"\r\n"): "save it as UTF-8",
		strings.Repeat("#", maxFileBytes+1):                   "larger than the limit",
	} {
		if _, err := load(t, text); !failure.IsInvalid(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q gave %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parse(text, flagNames)
		if err != nil {
			return
		}
		for _, topic := range file.Topics {
			if merged := file.Topic(topic.Name); len(merged.Configs) < len(topic.Configs) {
				t.Errorf("%q lost configs when merged", topic.Name)
			}
		}
	})
}
