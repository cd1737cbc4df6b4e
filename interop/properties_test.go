//go:build interop

package interop

import (
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/properties"
)

func TestPropertiesMeanWhatTheyMeanToJava(t *testing.T) {
	t.Parallel()
	files := map[string]string{}
	for i, text := range awkwardProperties(3000) {
		files[fmt.Sprint(i)] = text
	}
	dir := t.TempDir()
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	source, err := filepath.Abs("testdata/LoadProperties.java")
	must(t, err)

	compared := 0
	for line := range strings.Lines(kafka.V4.Tool(t, source, dir).OK().Stdout) {
		words := strings.Fields(line)
		text := files[words[0]]
		got, err := properties.Parse([]byte(text))
		if refused := len(words) == 2 && words[1] == "!"; refused || err != nil {
			if refused != (err != nil) {
				t.Errorf("%q: Java refuses it: %t; kdir: %v", text, refused, err)
			}
		} else if want := propertiesFromHex(t, words[1:]); !maps.Equal(withoutEmptyKey(got), withoutEmptyKey(want)) {
			t.Errorf("%q: Java reads %q, kdir %q", text, want, got)
		}
		compared++
	}
	if compared != len(files) {
		t.Errorf("Java answered for %d of %d files", compared, len(files))
	}
}

// awkwardProperties returns files as people save them, and then random ones.
func awkwardProperties(count int) []string {
	files := []string{
		"log.dirs=/a\r\nlog.retention.hours=1\r\n", "\xef\xbb\xbflog.retention.hours=-1\nb=2", "\xef\xbb\xbf# note\nb=2",
		"a:1\nb 2\nc\t=\t3\nd : = 4", "log.dirs=/a,\\\r\n    /b\n", "a=1  \t\n", "# caf\xc3\xa9 \xed\x95\x9c\na=\xc3\xa9",
		"a=1\na=2", "a=${b}", "# note \\\na=1", `a=C:\users\kafka`, `a=\ud83d\ude00`, "a=1 # note", "a=1\rb=2",
	}
	pieces := []string{
		"a",
		"b",
		"=",
		":",
		" ",
		"\t",
		"\f",
		`\`,
		`\`,
		"\n",
		"\n",
		"\r",
		"\r\n",
		"#",
		"!",
		`\u0041`,
		`\u`,
		"n",
		"t",
		"\xa0",
		"\x85",
		"\xef\xbb\xbf",
	}
	random := rand.New(rand.NewPCG(3, 3))
	for len(files) < count {
		var text strings.Builder
		for range random.IntN(16) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		files = append(files, text.String())
	}
	return files
}

func propertiesFromHex(t *testing.T, pairs []string) map[string]string {
	values := map[string]string{}
	for _, pair := range pairs {
		hexKey, hexValue, _ := strings.Cut(pair, "=")
		key, err := hex.DecodeString(hexKey)
		must(t, err)
		value, err := hex.DecodeString(hexValue)
		must(t, err)
		values[string(key)] = string(value)
	}
	return values
}

// withoutEmptyKey drops what Java makes of a lone backslash at the end of a file.
func withoutEmptyKey(values map[string]string) map[string]string {
	delete(values, "")
	return values
}
