package textfile

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestOnlyAByteOrderMarkChangesTheBytes(t *testing.T) {
	for saved, want := range map[string]string{
		"":                         "",
		"a":                        "a",
		"\xe9\xff\x00":             "\xe9\xff\x00",
		"\xef\xbb\xbf":             "",
		"\xef\xbb\xbfa\xe9":        "a\xe9",
		"\xff\xfea\x00\xe9\x00":    "aé",
		"\xfe\xff\x00a\x00\xe9":    "aé",
		"\xfe\xed\xfe\xed\x00\x02": "\xfe\xed\xfe\xed\x00\x02", // a JKS key store
	} {
		got, err := io.ReadAll(NewReader(iotest.OneByteReader(strings.NewReader(saved))))
		if err != nil || string(got) != want {
			t.Errorf("%q reads as %q, %v; want %q", saved, got, err, want)
		}
	}
}
