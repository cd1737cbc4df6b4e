package ui

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

type printer func(*Page)

func (p printer) Print(page *Page) { p(page) }

func rendered(t *testing.T, format Format, on screen, result Result) string {
	t.Helper()
	var out bytes.Buffer
	u := &UI{Streams: Streams{Out: &out}, Format: format, out: on}
	if err := u.Render(result); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTableFitsTheTerminal(t *testing.T) {
	result := printer(func(page *Page) {
		table := NewTable(Left("TOPIC"), Right("SIZE"), Left("DIR").Drop(1), Left("WHY"))
		table.Row("주문", "1 kB", "/data/kafka", "older than three days")
		table.Row("a\x1b[2J", "20 B", "/data/kafka")
		page.Table(table)
	})
	for width, want := range map[int]string{
		0:  "TOPIC     SIZE  DIR          WHY\n주문      1 kB  /data/kafka  older than three days\na\\x1b[2J  20 B  /data/kafka\n",
		45: "TOPIC     SIZE  WHY\n주문      1 kB  older than three days\na\\x1b[2J  20 B\nShown when wider or piped: DIR\n",
		30: "TOPIC     SIZE  WHY\n주문      1 kB  older than\n                three days\na\\x1b[2J  20 B\nShown when wider or piped: DIR\n",
	} {
		if diff := cmp.Diff(want, rendered(t, FormatTable, screen{width: width}, result)); diff != "" {
			t.Errorf("width %d:\n%s", width, diff)
		}
	}
}

func TestPageWrapsSentencesButNotCommands(t *testing.T) {
	got := rendered(t, FormatTable, screen{width: 20, colour: true}, printer(func(page *Page) {
		page.Heading("Title")
		page.Line("  one two three four five")
		page.Suggest("retention", "run", "--topic", "logs-*")
		page.Fields("Free", "1 GB")
	}))
	want := "\x1b[1mTitle\x1b[0m\n  one two three four\n  five\n  kdir retention run --topic 'logs-*'\n\nFree  1 GB\n"
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEscape(t *testing.T) {
	want := `é\n\x1b\u009b\u202e\xff\x7f`
	if got := Escape("é\n\x1b\u009b\u202e\xff\x7f"); got != want || Escape(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

type lists struct {
	Items []lists           `json:"items"`
	Map   map[string][]int  `json:"map"`
	Value []byte            `json:"value"`
	Left  map[string]string `json:"left,omitzero"`
}

func (lists) Print(*Page) {}

func TestJSONHasNoNullLists(t *testing.T) {
	var out bytes.Buffer
	u := &UI{Streams: Streams{Out: &out}, Format: FormatJSON}
	if err := u.RenderChanges(lists{Items: []lists{{Map: map[string][]int{"<": nil}}}}, ChangeHeader{DryRun: true}); err != nil {
		t.Fatal(err)
	}
	want := `{"dry_run":true,"items":[{"items":[],"map":{"<":[]},"value":null}],"map":{},"value":null}` + "\n"
	if out.String() != want {
		t.Errorf("got %s", &out)
	}
}

func TestShellLineSurvivesAShell(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("there is no bash to read the line")
	}
	words := []string{"plain", "", "two words", "it's", "$(echo x)", "*", "~", "a\nb\x1b1'", "주문"}
	line := ShellLine(append([]string{"printf", "%s|"}, words...)...)
	got, err := exec.CommandContext(t.Context(), "bash", "-c", line).Output()
	if err != nil || string(got) != strings.Join(words, "|")+"|" || Escape(line) != line {
		t.Errorf("%s gave %q, %v", line, got, err)
	}
}

func TestConfirm(t *testing.T) {
	for _, c := range []struct {
		yes, interactive bool
		answer           string
		confirmed        bool
	}{
		{true, false, "", true}, {false, false, "y\n", false}, {false, true, "Y\r\n", true}, {false, true, "\n", false}, {false, true, "", false},
	} {
		u := &UI{Streams: Streams{In: strings.NewReader(c.answer), Err: io.Discard}, Yes: c.yes, interactive: c.interactive}
		if err := u.Confirm(t.Context(), "Records will be lost."); (err == nil) != c.confirmed {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func TestClosedPipeIsSilent(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil || reader.Close() != nil {
		t.Fatal(err)
	}
	u := New(Streams{Out: writer}, os.Getenv)
	if err := u.Render(printer(func(page *Page) { page.Line("x") })); err != nil {
		t.Error(err)
	}
}

type frames chan string

func (f frames) Write(p []byte) (int, error) {
	f <- string(p)
	return len(p), nil
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	if New(Streams{}, func(string) string { return "" }).Progress.Start("Reading", 100) != nil {
		t.Error("a bar off a terminal")
	}
	drawn := make(frames, 1000)
	progress := (&Meter{&UI{Streams: Streams{Err: drawn}, err: screen{width: 80}}}).Start("Reading", 100e6)
	defer progress.Done()
	progress.Add(25e6)
	for deadline := time.After(time.Minute); ; {
		select {
		case frame := <-drawn:
			if strings.Contains(frame, "25%") && strings.Contains(frame, "B/s") {
				return
			}
		case <-deadline:
			t.Fatal("no frame showed the share and the rate")
		}
	}
}

func TestWords(t *testing.T) {
	got := strings.Join(
		[]string{Count(1, "batch"), Count(1200, "batch"), Count(0, "index entry"), Count(2, "key"), Bar(1, 1e9), Bar(55, 100)},
		"|",
	)
	if want := "1 batch|1,200 batches|0 index entries|2 keys|▏         |█████▌    "; got != want {
		t.Errorf("got %s", got)
	}
}

func BenchmarkTableOf10000Rows(b *testing.B) {
	u := &UI{Streams: Streams{Out: io.Discard}}
	for b.Loop() {
		_ = u.Render(printer(func(page *Page) {
			table := NewTable(Left("A"), Right("B"), Right("C"), Left("D"), Right("E"), Left("F"), Right("G"), Right("H"))
			for i := range 10_000 {
				table.Row(fmt.Sprint("topic-", i), "1", "2.3 GB", Bar(int64(i), 10_000), "123123", "2026-01-01T00:00:00Z",
					"3", "4")
			}
			page.Table(table)
		}))
	}
}

func TestTableSplitsWordsLast(t *testing.T) {
	result := printer(func(page *Page) {
		table := NewTable(Left("NAME"), Right("MIN ISR"), Left("WHY"))
		table.Row("message.timestamp.type", "1", "one of two kinds of time")
		page.Table(table)
	})
	for width, want := range map[int][]string{46: {"message.timestamp.type "}, 34: {"message.", "timestamp."}} {
		got := rendered(t, FormatTable, screen{width: width}, result)
		for line := range strings.Lines(got) {
			if len(line) > width+1 {
				t.Errorf("%q is wider than %d", line, width)
			}
		}
		for _, whole := range want {
			if !strings.Contains(got, whole) {
				t.Errorf("width %d splits %q:\n%s", width, whole, got)
			}
		}
	}
}

func TestFail(t *testing.T) {
	recap := Recap{Summary: "skipped a-0", Reason: "it is damaged"}
	for name, c := range map[string]struct {
		width int
		shown bool
		err   error
		want  string
	}{
		"a script gets the reason":     {0, true, recap, "kdir: skipped a-0: it is damaged\n"},
		"a terminal has seen it":       {80, true, recap, "kdir: skipped a-0\n"},
		"unless the result went aside": {80, false, recap, "kdir: skipped a-0: it is damaged\n"},
		"a join of one is the same":    {80, true, errors.Join(recap, nil), "kdir: skipped a-0\n"},
		"another error is never lost":  {80, true, errors.Join(recap, errors.New("disk full")), "kdir: skipped a-0: it is damaged\n  disk full\n"},
		"a command still pastes":       {20, false, errors.New("run kdir segments verify first"), "kdir: run kdir segments verify first\n"},
	} {
		var out bytes.Buffer
		u := &UI{Streams: Streams{Err: &out}, err: screen{width: c.width}, resultShown: c.shown}
		if u.Fail(c.err); out.String() != c.want {
			t.Errorf("%s: got %q, want %q", name, out.String(), c.want)
		}
	}
}

func TestASizeStaysOnOneLine(t *testing.T) {
	if diff := cmp.Diff([]string{"the target is", "268 GB."}, wrap("the target is 268 GB.", 18)); diff != "" {
		t.Error(diff)
	}
}
