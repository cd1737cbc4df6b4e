package checkpoint

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseOffsets(t *testing.T) {
	one := Offsets{{"a.b-c", 3}: 42}
	for name, test := range map[string]struct {
		text    string
		want    Offsets
		wantErr string
	}{
		"empty file":       {text: "", want: Offsets{}},
		"no entries":       {text: "0\n0\n", want: Offsets{}},
		"one":              {text: "0\n1\na.b-c 3 42\n", want: one},
		"CRLF":             {text: "0\r\n1\r\na.b-c 3 42\r\n", want: one},
		"no final newline": {text: "0\n1\na.b-c 3 42", want: one},
		"NULs":             {text: "\x00\x00\x00\x00", wantErr: "NUL"},
		"version":          {text: "1\n0\n", wantErr: "line 1"},
		"cut short":        {text: "0\n2\na 0 1\n", wantErr: "announces 2 entries and has 1"},
		"half a line":      {text: "0\n1\na 0", wantErr: "line 3"},
		"not a number":     {text: "0\n1\na 0 x\n", wantErr: "line 3"},
	} {
		got, err := ParseOffsets([]byte(test.text))
		if (err != nil) != (test.wantErr != "") || err != nil && !strings.Contains(err.Error(), test.wantErr) {
			t.Errorf("%s: error %v, want %q", name, err, test.wantErr)
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func FuzzWhatParsesSurvivesARewrite(f *testing.F) {
	f.Add([]byte("0\n2\norders 0 937\ntrimmed 0 100\n"))
	f.Add([]byte("0\n2\n0 0\n3 17\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if offsets, err := ParseOffsets(data); err == nil {
			if again, err := ParseOffsets(offsets.Encode()); err != nil || !cmp.Equal(offsets, again) {
				t.Errorf("%v became %v, %v", offsets, again, err)
			}
		}
		if epochs, err := ParseEpochs(data); err == nil {
			if again, err := ParseEpochs(EncodeEpochs(epochs)); err != nil || !cmp.Equal(epochs, again) {
				t.Errorf("%v became %v, %v", epochs, again, err)
			}
		}
	})
}
