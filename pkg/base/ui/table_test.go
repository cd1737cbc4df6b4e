package ui

import (
	"bufio"
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAColumnOfUnknownsIsLeftOut(t *testing.T) {
	got := rendered(t, FormatTable, screen{}, printer(func(page *Page) {
		table := NewTable(Left("RESULT"), Right("REPLICAS"), Right("SIZE"), Left("NOTE"), Left("POLICY"))
		table.Cells(Plain, Unknown, Unknown, Unknown, Text(""), Unknown)
		table.Cells(Plain, Unknown, Unknown, Text("1 kB"))
		page.Table(table)
		page.Fields("Leader", "?")
	}))
	want := "RESULT  SIZE  NOTE\n?          ?\n?       1 kB\nUnknown, so not shown: REPLICAS, POLICY\n\nLeader  ?\n"
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestALastColumnGoesOnlyToKeepNamesWhole(t *testing.T) {
	const name, value = "transaction.abort.timed.out.transaction.cleanup.interval.ms", "9223372036854775807"
	for width, want := range map[int]string{
		80: "NAME VALUE " + name + " " + value + " Shown when wider or piped: SOURCE",
		94: "NAME VALUE SOURCE " + name + " " + value + " DEFAULT_ CONFIG",
	} {
		got := rendered(t, FormatTable, screen{width: width}, printer(func(page *Page) {
			table := NewTable(Left("NAME"), Left("VALUE"), Left("SOURCE").DropLast())
			table.Row(name, value, "DEFAULT_CONFIG")
			page.Table(table)
		}))
		if strings.Join(strings.Fields(got), " ") != want {
			t.Errorf("at %d columns:\n%s", width, got)
		}
	}
}

func TestAQuestionMarkIsAValue(t *testing.T) {
	got := rendered(t, FormatTable, screen{}, printer(func(page *Page) {
		table := NewTable(Left("NAME"), Left("VALUE"))
		table.Row("separator", "?")
		page.Table(table)
	}))
	if want := "NAME       VALUE\nseparator  ?\n"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestCellsKeepTheirText(t *testing.T) {
	got := rendered(t, FormatTable, screen{width: 80, colour: true}, printer(func(page *Page) {
		table := NewTable(Left("retention.ms"), Left("B"))
		table.StyledRow(Bad, "  two  spaces", "e\u0301 🙂 %s")
		table.Row()
		table.StyledRow(Good, "last")
		page.Table(table)
	}))
	want := "\x1b[1mretention.ms   B\x1b[0m\n\x1b[31m  two  spaces  e\u0301 🙂 %s\x1b[0m\n\n\x1b[32mlast\x1b[0m\n"
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAStreamHoldsLittleAndHidesNothing(t *testing.T) {
	for value, rows := range map[string]int{"?": streamRows + 1, strings.Repeat("v", streamBytes/2): 3} {
		var out bytes.Buffer
		stream := (&UI{Streams: Streams{Out: &out}}).StreamTable(Left("K"), Left("V"))
		for range rows {
			if err := stream.Row(Plain, "k", value); err != nil {
				t.Fatal(err)
			}
		}
		if held := stream.rows; held != 1 {
			t.Errorf("%d of %d rows are held", held, rows)
		}
		if err := stream.Flush(); err != nil || out.String() != "K  V\n"+strings.Repeat("k  "+value+"\n", rows) {
			t.Errorf("it printed %.40q, %v", &out, err)
		}
	}
}

func TestEachWarningIsPrintedOnce(t *testing.T) {
	var out bytes.Buffer
	u := &UI{Streams: Streams{Err: &out}}
	for _, name := range []string{"a", "b", "a"} {
		u.Warn("%s is stale", name)
	}
	if want := "warning: a is stale\nwarning: b is stale\n"; out.String() != want {
		t.Errorf("got %q", &out)
	}
}

func TestPaddingPrintsWhatTablewriterDraws(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{
		"",
		" ",
		"  ",
		"a",
		"1234",
		"서울",
		"é",
		"e\u0301",
		"👍🏽",
		"\t",
		"\n",
		"\x1b[31m",
		"\xff",
		"\u00a0",
		"\u3000",
		"a long text with spaces",
	}
	for range 200 {
		var columns []Column
		for range 1 + random.IntN(4) {
			columns = append(columns, []Column{Left("A"), Right("NUMBER"), Left("")}[random.IntN(3)])
		}
		table := NewTable(append(columns, Left("LAST"))...)
		for range 1 + random.IntN(4) {
			cells := make([]string, len(table.columns))
			for i := range cells {
				cells[i] = pieces[random.IntN(len(pieces))] + pieces[random.IntN(len(pieces))]
			}
			table.StyledRow([]Style{Plain, Bad}[random.IntN(2)], cells...)
		}
		on := []screen{{}, {width: 20 + random.IntN(60), colour: true}}[random.IntN(2)]
		printed := func(method func(*bufio.Writer, screen, []row, []int)) string {
			var out strings.Builder
			w := bufio.NewWriter(&out)
			method(w, on, table.rows, table.fit(on.width))
			if err := w.Flush(); err != nil {
				t.Fatal(err)
			}
			return out.String()
		}
		if padded, drawn := printed(table.pad), printed(table.draw); padded != drawn {
			t.Fatalf("padded:\n%q\ndrawn:\n%q", padded, drawn)
		}
	}
}

func TestEveryUnprintableByteIsFoundAtEveryPlace(t *testing.T) {
	for place := range 18 {
		for b := range 256 {
			text := []byte(strings.Repeat("~ ", 9))
			text[place] = byte(b)
			if isPrintableASCII(string(text)) != (b >= ' ' && b <= '~') {
				t.Errorf("%q is classified wrongly", text)
			}
		}
	}
}
