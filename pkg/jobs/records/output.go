package records

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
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
		if err := cmp.Or(r.DecodedValue.Err, r.DecodedKey.Err); err != nil {
			row[len(row)-1] += fmt.Sprintf(" (not decoded: %.200v)", err)
		}
		for _, cell := range row {
			out = append(append(out, '\t'), ui.Escape(cell)...)
		}
		return append(out, '\n')
	}
}

func (o tableOutput) write(formatted []byte) error {
	for line := range bytes.Lines(formatted) {
		if err := o.table.Row(ui.Plain, strings.Split(string(line[:len(line)-1]), "\t")...); err != nil {
			return err
		}
	}
	return nil
}

func (o tableOutput) flush() error { return o.table.Flush() }
