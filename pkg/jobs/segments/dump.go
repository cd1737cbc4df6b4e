package segments

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/payload"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// DumpOptions says what Dump prints.
type DumpOptions struct {
	Records  bool // in place of batches; in Kafka's format, below each batch
	Range    Range
	Encoding payload.Encoding
	Full     bool // tables do not cut long cells short
	// DecodeAs names the topic whose decoder to use. By default the directory's name does.
	DecodeAs string
}

// Dump prints the files' batches or records as they are read. In Kafka's format
// it prints indexes and producer snapshots too. It reads on past damage, which
// it reports at the end.
func Dump(ctx context.Context, u *ui.UI, targets []Target, opts DumpOptions) error {
	d := &dumper{DumpOptions: opts, ui: u, out: bufio.NewWriterSize(u.Out, 64<<10)}
	if u.Format == ui.FormatTable {
		d.table = u.StreamTable(d.columns(len(targets) > 1)...)
		d.showFile = len(targets) > 1
	}
	var err error
	for i := 0; i < len(targets) && err == nil; i++ {
		err = d.dump(ctx, targets[i])
	}
	if err == nil && d.table != nil {
		err = d.table.Flush()
	}
	if err == nil {
		err = d.out.Flush()
	}
	if !ui.IsClosedPipe(err) {
		d.problems.Add(err)
	}
	return d.problems.Err()
}

type dumper struct {
	DumpOptions
	ui       *ui.UI
	out      *bufio.Writer
	table    *ui.TableStream
	showFile bool
	line     []byte
	problems failure.List

	// About the current file.
	target   Target
	fileCell string // escaped, or "" if the table has no such column
	metadata bool
	decoder  payload.Decoder
}

func (d *dumper) dump(ctx context.Context, t Target) error {
	d.target, d.metadata = t, d.Records && t.holdsBatches() && (d.DecodeAs == store.MetadataTopic || t.isMetadata())
	if d.showFile {
		d.fileCell = ui.Escape(filepath.Join(filepath.Base(t.Partition().Path), t.Name()))
	}
	switch {
	case d.metadata:
		d.decoder = payload.DecoderOf(store.MetadataTopic)
	case d.DecodeAs != "" || d.ui.Format == ui.FormatKafka: // Kafka's tool decodes only on request
		d.decoder = payload.DecoderOf(d.DecodeAs)
	default:
		d.decoder = payload.DecoderOf(t.Partition().Topic)
	}
	switch {
	case d.ui.Format == ui.FormatKafka:
		return d.dumpAsKafka(ctx)
	case !t.holdsBatches():
		if t.named {
			d.problems.Add(fmt.Errorf("%s holds no batches: leave out --batches and --records to see its entries", t.Path()))
		}
		return nil
	case d.Records:
		return walk(ctx, t, d.Range, true, &d.problems, d.printRecords)
	}
	return walk(ctx, t, d.Range, false, &d.problems, d.printBatch)
}

func (d *dumper) columns(withFile bool) []ui.Column {
	columns := []ui.Column{
		ui.Right("POSITION"), ui.Right("OFFSETS"), ui.Right("COUNT"), ui.Right("SIZE"), ui.Right("NEWEST RECORD").Drop(4),
		ui.Left("CODEC").Drop(3), ui.Right("EPOCH").Drop(2), ui.Right("PRODUCER"), ui.Right("SEQUENCE").Drop(1), ui.Left("NOTE"),
	}
	if d.Records {
		columns = payload.Cells{Full: d.Full}.Columns()
	}
	if withFile {
		return append([]ui.Column{ui.Left("FILE").Drop(5)}, columns...)
	}
	return columns
}

func (d *dumper) row(v *visit, cells ...string) error {
	if d.fileCell != "" {
		cells = append([]string{d.fileCell}, cells...)
	}
	return d.table.Row(v.style(), cells...)
}

func (v *visit) style() ui.Style {
	if !v.sound {
		return ui.Bad
	}
	return ui.Plain
}

// batchLine is a batch in JSON. Numbers without a value are -1.
type batchLine struct {
	Path          string            `json:"path"`
	Position      record.Position   `json:"position"`
	SizeBytes     int64             `json:"size_bytes"`
	BaseOffset    record.Offset     `json:"base_offset"`
	LastOffset    record.Offset     `json:"last_offset"`
	Count         int32             `json:"count"`
	Magic         int8              `json:"magic"`
	Codec         string            `json:"codec"`
	LeaderEpoch   int32             `json:"leader_epoch"`
	TimestampType string            `json:"timestamp_type"`
	MaxTimestamp  record.Timestamp  `json:"max_timestamp"`
	DeleteHorizon *record.Timestamp `json:"delete_horizon"`
	ProducerID    int64             `json:"producer_id"`
	ProducerEpoch int16             `json:"producer_epoch"`
	BaseSequence  int32             `json:"base_sequence"`
	LastSequence  int32             `json:"last_sequence"`
	Transactional bool              `json:"transactional"`
	Control       bool              `json:"control"`
	CRC           uint32            `json:"crc"`
	CRCValid      bool              `json:"crc_valid"`
}

func (d *dumper) printBatch(v *visit) error {
	b := v.batch
	if d.table != nil {
		producer := "-"
		if b.ProducerID != record.NoProducer {
			producer = ui.Int(b.ProducerID) + "/" + ui.Int(b.ProducerEpoch)
		}
		return d.row(v, ui.Int(b.Position), ui.Int(b.BaseOffset)+"-"+ui.Int(b.LastOffset), orDash(b.Count), ui.Int(b.Size),
			payload.FormatTimestamp(b.MaxTimestamp), b.Codec.String(), orDash(b.LeaderEpoch), producer,
			orDash(b.BaseSequence), batchNote(v))
	}
	line := batchLine{
		d.target.Path(), b.Position, b.Size, b.BaseOffset, b.LastOffset, b.Count, b.Magic, b.Codec.String(), b.LeaderEpoch,
		payload.TimestampType(b), b.MaxTimestamp, nil, b.ProducerID, b.ProducerEpoch, b.BaseSequence, b.LastSequence(),
		b.Transactional, b.Control, b.CRC, v.crcValid,
	}
	if b.HasDeleteHorizon {
		line.DeleteHorizon = &b.BaseTimestamp
	}
	return json.NewEncoder(d.out).Encode(line)
}

func batchNote(v *visit) string {
	b := v.batch
	marker, isMarker, _ := b.Marker() // one that cannot be read shows as a control batch
	var notes []string
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	note(!v.crcValid, "BAD CRC")
	note(b.Magic < 2, "v"+ui.Int(int(b.Magic)))
	note(isMarker && marker.Commit, "commit")
	note(isMarker && !marker.Commit, "abort")
	note(b.Control && !isMarker, "control")
	note(b.Transactional && !b.Control, "transactional")
	note(b.LogAppendTime, "LogAppendTime")
	note(b.HasDeleteHorizon, "delete horizon "+payload.FormatTimestamp(b.BaseTimestamp))
	return strings.Join(notes, ", ")
}

func (d *dumper) printRecords(v *visit) error {
	path, _ := json.Marshal(d.target.Path()) // a string always marshals
	opening := fmt.Appendf(nil, `{"path":%s,"position":%d,"crc_valid":%t,"control":%t,`, path, v.batch.Position, v.crcValid,
		v.batch.Control)
	for i := range v.records {
		if !d.Range.holds(v.records[i].Offset) {
			continue
		}
		r, decoded := d.decode(v.batch, v.records[i])
		var err error
		if d.table != nil {
			err = d.recordRow(v, &r, decoded)
		} else {
			line := payload.AppendJSON(append(d.out.AvailableBuffer(), opening...), &r, d.Encoding)
			if decoded != nil {
				line = decoded.AppendJSON(append(line, `,"decoded":`...))
			}
			_, err = d.out.Write(append(line, '}', '\n'))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *dumper) recordRow(v *visit, r *record.Record, decoded *payload.Decoded) error {
	if d.line = d.line[:0]; d.fileCell != "" {
		d.line = append(append(d.line, d.fileCell...), '\t')
	}
	mark := ""
	if !v.crcValid {
		mark = "(BAD CRC) "
	}
	d.line = append(payload.Cells{Full: d.Full}.Append(d.line, &payload.Shown{Record: r}, decoded, mark), '\n')
	return d.table.Lines(v.style(), d.line)
}

// decode returns the record as it may be shown, and its meaning if it has one.
// The bytes of a metadata record are withheld, as they may hold a secret.
func (d *dumper) decode(b *record.Batch, r record.Record) (record.Record, *payload.Decoded) {
	decoder := d.decoder
	if b.Control {
		decoder = decodeControl
	}
	if decoder == nil {
		return r, nil
	}
	decoded, err := decoder(r.Key, r.Value)
	if d.metadata && !b.Control {
		r.Value = nil
	}
	if err != nil {
		d.problems.Add(
			fmt.Errorf("%s: the record at offset %d, in the batch at position %d, cannot be decoded: %w", d.target.Path(),
				r.Offset, b.Position, err),
		)
		return r, nil
	}
	return r, &decoded
}

func decodeControl(key, value []byte) (payload.Decoded, error) {
	if kind, _ := record.ParseControlKey(key); kind > record.ControlCommit {
		description, err := kraft.Describe(true, key, value)
		return payload.Decoded{Type: description.Type, Version: description.Version, Data: description.Data}, err
	}
	kind, epoch, ok := record.ParseMarker(key, value)
	if !ok {
		return payload.Decoded{}, fmt.Errorf("key %x and value %x are not a transaction marker", key, value)
	}
	return payload.Decoded{Type: kind.String(), Data: fmt.Appendf(nil, `{"coordinatorEpoch":%d}`, epoch)}, nil
}
