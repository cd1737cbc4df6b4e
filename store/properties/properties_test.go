package properties

import (
	"maps"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

func TestParse(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want map[string]string
	}{
		"line ends":         {"a=1\r\nb=2\rc=3\nd=4", map[string]string{"a": "1", "b": "2", "c": "3", "d": "4"}},
		"separators":        {"a:1\nb 2\n c\t=\t3\nd = = 4\ne", map[string]string{"a": "1", "b": "2", "c": "3", "d": "= 4", "e": ""}},
		"continuations":     {"a=1,\\\r\n   2\nb=x\\\\\nc=\\\n#3", map[string]string{"a": "1,2", "b": `x\`, "c": "#3"}},
		"comments":          {"# é \\\na=1 # kept\n  ! b=2", map[string]string{"a": "1 # kept"}},
		"trailing blanks":   {"a=1 \t", map[string]string{"a": "1 \t"}},
		"repeated keys":     {"a=1\na=2", map[string]string{"a": "2"}},
		"escapes":           {`a\ b\=\:=\t\q\u00e9\ud83d\ude00`, map[string]string{"a b=:": "\tqé😀"}},
		"bytes are Latin-1": {"a=é", map[string]string{"a": "Ã©"}},
		"no expansion":      {"a=1\nb=${a}", map[string]string{"a": "1", "b": "${a}"}},
		"byte order mark":   {"\ufeffa=1", map[string]string{BOM + "a": "1"}},
	} {
		got, err := Parse([]byte(c.text))
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestParseNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"\xff\xfea\x00=\x001\x00":      "UTF-16",
		"\x00a\x00=\x001\x00\n":        "UTF-16",
		strings.Repeat("\x00", 100):    "NUL",
		"a=1\npassword=C:\\users":      "line 2",
		strings.Repeat("#", MaxSize+1): "MiB",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "sers") {
			t.Errorf("%.20q gave %v, want %q", text, err, want)
		}
	}
}

func TestHiddenByBOM(t *testing.T) {
	for text, want := range map[string]string{
		"\ufefflog.retention.ms=-1\nb=2": "log.retention.ms",
		"\ufeff  log.retention.ms = -1":  "log.retention.ms",
		"\ufeff# a licence\nb=2":         "",
		"\ufeff  # a licence\nb=2":       "",
		"\ufeff\nb=2":                    "",
		"a=1":                            "",
	} {
		values, err := Parse([]byte(text))
		if got := HiddenByBOM(values); err != nil || got != want {
			t.Errorf("%q hides %q (%v), want %q", text, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a=1\\\r\n  2\n#c\nb:\\u00e9")
	f.Add(" /mnt/café 😀\\")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = Parse([]byte(text))
		if !utf8.ValidString(text) {
			return
		}
		got, err := Parse([]byte("key=" + Escape(text) + "\n"))
		if err != nil || !maps.Equal(got, map[string]string{"key": text}) {
			t.Errorf("%q came back as %q, %v", text, got, err)
		}
	})
}
