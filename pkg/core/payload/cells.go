package payload

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store/record"
)

// Cells writes records as the cells of a table.
type Cells struct {
	Full bool // long keys and values are not cut short, and headers are never left out
}

// cellBytes is where a cell is cut short.
const cellBytes = 200

// Columns returns the columns that Append fills.
func (c Cells) Columns() []ui.Column {
	headers := ui.Left("HEADERS")
	if !c.Full {
		headers = headers.Drop(1)
	}
	return []ui.Column{ui.Right("OFFSET"), ui.Left("TIME").Drop(2), ui.Left("KEY"), headers, ui.Left("VALUE")}
}

// Append appends a record's cells, escaped and with tabs between them. decoded may be nil. mark goes before the value.
func (c Cells) Append(out []byte, r *Shown, decoded *Decoded, mark string) []byte {
	if r.Aborted {
		out = append(out, "aborted "...)
	}
	out = append(strconv.AppendInt(out, int64(r.Offset), 10), '\t')
	out = append(appendTimestamp(out, r.Timestamp), '\t')
	if decoded != nil {
		out = append(out, ui.Escape(decoded.subject())...)
	} else {
		out = c.appendText(out, r.DecodedKey.Text(r.Key))
	}
	out = append(appendNotDecoded(out, r.DecodedKey.Err), '\t')
	for i, header := range r.Headers {
		if i > 0 {
			out = append(out, ',')
		}
		out = c.appendText(append(c.appendText(out, header.Key), '='), header.Value)
	}
	if out = append(append(out, '\t'), mark...); decoded != nil {
		out = ui.AppendEscaped(out, decoded.Data)
	} else {
		out = c.appendText(out, r.DecodedValue.Text(r.Value))
	}
	return appendNotDecoded(out, r.DecodedValue.Err)
}

func (c Cells) appendText(out, p []byte) []byte {
	switch {
	case p == nil:
		return append(out, "(null)"...)
	case len(p) == 0:
		return append(out, "(empty)"...)
	case c.Full || len(p) <= cellBytes:
		return ui.AppendEscaped(out, p)
	}
	cut := cellBytes
	for cut > cellBytes-utf8.UTFMax && !utf8.RuneStart(p[cut]) {
		cut--
	}
	out = append(ui.AppendEscaped(out, p[:cut]), "… ("...)
	return append(append(out, sizeText(len(p))...), ')')
}

// sizeTexts remembers the small sizes, since wording one takes longer than all the rest of a row.
var sizeTexts [1 << 14]atomic.Pointer[string]

func sizeText(size int) string {
	if size >= len(sizeTexts) {
		return units.FormatSize(int64(size))
	}
	if sizeTexts[size].Load() == nil {
		sizeTexts[size].Store(new(units.FormatSize(int64(size))))
	}
	return *sizeTexts[size].Load()
}

func appendNotDecoded(out []byte, err error) []byte {
	if err == nil {
		return out
	}
	reason := err.Error()
	if len(reason) > cellBytes {
		reason = fmt.Sprintf("%.*s", cellBytes, reason)
	}
	return append(append(append(out, " (not decoded: "...), ui.Escape(reason)...), ')')
}

// FormatTimestamp prints a record's time to the millisecond, or "-" for none.
func FormatTimestamp(t record.Timestamp) string {
	return string(appendTimestamp(make([]byte, 0, 32), t))
}

func appendTimestamp(out []byte, t record.Timestamp) []byte {
	if t < 0 {
		return append(out, '-')
	}
	// RFC 3339 is the one layout that the time package formats quickly.
	out = t.Time().AppendFormat(out, time.RFC3339)
	return append(out[:len(out)-1], '.', byte('0'+t/100%10), byte('0'+t/10%10), byte('0'+t%10), 'Z')
}

// TimestampType returns Kafka's name for the kind of time that a batch has.
func TimestampType(b *record.Batch) string {
	switch {
	case b.Magic == 0:
		return "NoTimestampType"
	case b.LogAppendTime:
		return "LogAppendTime"
	}
	return "CreateTime"
}
