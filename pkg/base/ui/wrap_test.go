package ui

import (
	"bufio"
	"errors"
	"strings"
	"testing"
)

func TestAnErrorBreaksBetweenWordsAndKeepsCommandsWhole(t *testing.T) {
	const command = "kdir segments repair --log-dir '/var/lib/a; b' --topic orders"
	var out strings.Builder
	u := &UI{Streams: Streams{Err: &out}, err: screen{width: 30}}
	u.Fail(errors.New(`the topic "a b" has a damaged segment of 1.5 GB; run ` + command + "; then start the broker"))
	want := "kdir: the topic \"a b\" has a\n  damaged segment of 1.5 GB;\n  run " + command + ";\n  then start the broker\n"
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func TestTheNamesInTheFirstColumnAreSplitLast(t *testing.T) {
	const name = "remote.log.manager.copy.quota.window.size.seconds"
	table := NewTable(Left("NAME"), Left("VALUE"), Left("SOURCE"))
	table.Row(name, "1", "DYNAMIC_DEFAULT_BROKER_CONFIG")
	var out strings.Builder
	w := bufio.NewWriter(&out)
	table.write(w, screen{width: 80})
	if err := w.Flush(); err != nil || !strings.Contains(out.String(), name) {
		t.Errorf("the name is split (%v):\n%s", err, &out)
	}
}
