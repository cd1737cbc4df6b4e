package records

import (
	"io"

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
	name, cells, decode := ui.Escape(tp.String())+"\t", payload.Cells{Full: o.full}, payload.DecoderOf(tp.Topic)
	return func(out []byte, _ *record.Batch, r *payload.Shown) []byte {
		if out = append(out, name...); decode != nil {
			if decoded, err := decode(r.DecodedKey.Text(r.Key), r.DecodedValue.Text(r.Value)); err == nil {
				return append(cells.Append(out, r, &decoded, ""), '\n')
			}
		}
		return append(cells.Append(out, r, nil, ""), '\n')
	}
}

func (o tableOutput) write(formatted []byte) error { return o.table.Lines(ui.Plain, formatted) }

func (o tableOutput) flush() error { return o.table.Flush() }
