package records

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/payload"
	"kdir/store"
	"kdir/store/record"
)

// direct is the part of an Output that needs no buffer of its own.
type direct struct{ w io.Writer }

func (d direct) write(formatted []byte) error {
	_, err := d.w.Write(formatted)
	return err
}

func (direct) flush() error { return nil }

type jsonOutput struct {
	direct
	encoding payload.Encoding
}

// JSON prints a line for each record. Under Text, records of Kafka's own topics gain the member decoded.
func JSON(w io.Writer, encoding payload.Encoding) Output { return jsonOutput{direct{w}, encoding} }

func (o jsonOutput) formatter(tp store.TopicPartition) formatFunc {
	appendLine := payload.ShownLiner(tp, o.encoding)
	return func(out []byte, _ *record.Batch, r *payload.Shown) []byte { return appendLine(out, r) }
}

// tableOutput passes rows from the workers as lines of escaped cells between tabs.
type tableOutput struct {
	table *ui.TableStream
	full  bool
}

// Table prints a row for each record. Unless full is set, it cuts long cells short.
func Table(u *ui.UI, full bool) Output {
	return tableOutput{u.StreamTable(append([]ui.Column{ui.Left("PARTITION")}, payload.Cells{Full: full}.Columns()...)...), full}
}

func (o tableOutput) formatter(tp store.TopicPartition) formatFunc {
	name, cells := ui.Escape(tp.String()), payload.Cells{Full: o.full, Decoder: payload.DecoderOf(tp.Topic)}
	return func(out []byte, _ *record.Batch, r *payload.Shown) []byte {
		out = append(out, name...)
		row := cells.Of(r.Plain())
		if r.Aborted {
			row[0] = "aborted " + row[0]
		}
		row[payload.KeyCell] += notDecoded(r.DecodedKey.Err)
		row[payload.ValueCell] += notDecoded(r.DecodedValue.Err)
		for _, cell := range row {
			out = append(append(out, '\t'), ui.Escape(cell)...)
		}
		return append(out, '\n')
	}
}

func notDecoded(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf(" (not decoded: %.200v)", err)
}

func (o tableOutput) write(formatted []byte) error {
	var cells []string
	for line := range strings.Lines(string(formatted)) {
		cells = slices.AppendSeq(cells[:0], strings.SplitSeq(line[:len(line)-1], "\t"))
		if err := o.table.Row(ui.Plain, cells...); err != nil {
			return err
		}
	}
	return nil
}

func (o tableOutput) flush() error { return o.table.Flush() }
