package ui

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestAStreamPrintsWhatTablewriterDraws(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pieces := []string{
		"",
		" ",
		"a",
		"1234",
		"서울",
		"東京…",
		"é",
		"e\u0301",
		"👍🏽",
		"\t",
		"\n",
		"\x1b[31m",
		"\xff",
		strings.Repeat("long ", 9),
	}
	for range 200 {
		var columns []Column
		for range 1 + random.IntN(4) {
			columns = append(columns, []Column{Left("A"), Right("NUMBER")}[random.IntN(2)])
		}
		var streamed, drawn strings.Builder
		table, stream := NewTable(columns...), (&UI{Streams: Streams{Out: &streamed}}).StreamTable(columns...)
		for range 1 + random.IntN(4) {
			cells := make([]string, len(columns)-random.IntN(2))
			for i := range cells {
				cells[i] = pieces[random.IntN(len(pieces))] + pieces[random.IntN(len(pieces))]
			}
			table.Row(cells...)
			if err := stream.Row(Plain, cells...); err != nil {
				t.Fatal(err)
			}
		}
		w := bufio.NewWriter(&drawn)
		table.write(w, screen{})
		if w.Flush() != nil || stream.Flush() != nil || streamed.String() != drawn.String() {
			t.Fatalf("streamed:\n%q\ndrawn:\n%q", &streamed, &drawn)
		}
	}
}

func TestEveryCharacterIsEscapedAndMeasuredAsTheLibrariesDo(t *testing.T) {
	for r := range rune(0x1_2000) {
		text, want := string(r), string(r)
		if utf8.ValidRune(r) && !unicode.IsGraphic(r) {
			want = strings.Trim(strconv.QuoteRuneToASCII(r), "'")
		}
		if got := Escape("é" + text + "z"); got != "é"+want+"z" || escapedWidth([]byte(want)) != textWidth(want) {
			t.Fatalf("%U becomes %q, of width %d", r, got, escapedWidth([]byte(want)))
		}
	}
	for b := 0x80; b <= 0xff; b++ {
		if got := Escape(string([]byte{byte(b), 'z'})); got != fmt.Sprintf(`\x%02xz`, b) {
			t.Errorf("the byte %x becomes %q", b, got)
		}
	}
}

func TestOneHugeCellDoesNotSwellEveryOtherRow(t *testing.T) {
	var out strings.Builder
	stream, huge := (&UI{Streams: Streams{Out: &out}}).StreamTable(Left("K"), Left("V")), strings.Repeat("k", 100_000)
	for _, key := range []string{huge, "k"} {
		if err := stream.Row(Plain, key, "v"); err != nil {
			t.Fatal(err)
		}
	}
	padding := strings.Repeat(" ", maxPaddedWidth-1)
	if err := stream.Flush(); err != nil || out.String() != "K"+padding+"  V\n"+huge+"  v\nk"+padding+"  v\n" {
		t.Errorf("it printed %d bytes, %v", out.Len(), err)
	}
}
