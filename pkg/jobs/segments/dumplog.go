package segments

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/payload"
	"kdir/store"
	"kdir/store/record"
)

// dumpAsKafka prints what kafka-dump-log 4.4 prints on standard output.
func (d *dumper) dumpAsKafka(ctx context.Context) error {
	t := d.target
	d.printf("Dumping %s\n", d.shown([]byte(t.Path())))
	if !t.holdsBatches() {
		file, err := summarize(ctx, t, true)
		d.problems.Add(err)
		d.printEntries(file)
		return nil
	}
	switch {
	case t.Kind == store.LogFile && t.Base >= 0:
		d.printf("Log starting offset: %d\n", t.Base)
	case t.Name() == "bootstrap.checkpoint":
		d.printf("KRaft bootstrap snapshot\n")
	case t.Kind == store.MetadataSnapshot && t.Base >= 0:
		_, digits, _ := strings.Cut(strings.Split(t.Name(), ".")[0], "-")
		epoch, _ := strconv.Atoi(digits) // 0 for a copy that has lost it
		d.printf("Snapshot end offset: %d, epoch: %d\n", t.Base, epoch)
	}
	var end record.Position
	err := walk(ctx, t, d.Range, d.Records, &d.problems, func(v *visit) error {
		end = v.batch.End()
		return d.printKafkaBatch(v)
	})
	if spare := t.Size() - int64(end); err == nil && spare > 0 && d.Range == Everywhere() {
		d.printf("Found %d invalid bytes at the end of %s\n", spare, d.shown([]byte(t.Name())))
	}
	return err
}

// printf leaves a failed write for the next batch or the final flush to report.
func (d *dumper) printf(format string, args ...any) { _, _ = fmt.Fprintf(d.out, format, args...) }

func (d *dumper) printEntries(f File) {
	if d.target.Kind == store.OffsetIndex && d.target.Size() == 0 {
		d.printf("%s is empty.\n", d.shown([]byte(f.Path)))
	}
	for _, e := range f.OffsetEntries {
		d.printf("offset: %d position: %d\n", e.Offset, e.Position)
	}
	for _, e := range f.TimeEntries {
		d.printf("timestamp: %d offset: %d\n", e.Timestamp, e.Offset)
	}
	for _, a := range f.Aborts {
		d.printf("version: 0 producerId: %d firstOffset: %d lastOffset: %d lastStableOffset: %d\n", a.ProducerID, a.First,
			a.Marker, a.LastStable)
	}
	for _, p := range f.Producers {
		d.printf("producerId: %d producerEpoch: %d coordinatorEpoch: %d currentTxnFirstOffset: %s lastTimestamp: %d",
			p.ID, p.Epoch, p.CoordinatorEpoch, optionalLong(p.TransactionStart >= 0, int64(p.TransactionStart)), p.Timestamp)
		if p.LastOffset >= 0 {
			d.printf(" firstSequence: %d lastSequence: %d lastOffset: %d offsetDelta: %d timestamp: %d",
				(p.LastSequence-p.OffsetDelta)&math.MaxInt32, p.LastSequence, p.LastOffset, p.OffsetDelta, p.Timestamp)
		}
		d.printf("\n")
	}
}

func optionalLong(present bool, n int64) string {
	if !present {
		return "OptionalLong.empty"
	}
	return fmt.Sprintf("OptionalLong[%d]", n)
}

func (d *dumper) printKafkaBatch(v *visit) error {
	b := v.batch
	if b.Magic < 2 {
		d.printf("offset: %d", b.LastOffset)
	} else {
		d.printf("baseOffset: %d lastOffset: %d count: %d baseSequence: %d lastSequence: %d producerId: %d producerEpoch: %d "+
			"partitionLeaderEpoch: %d isTransactional: %t isControl: %t deleteHorizonMs: %s",
			b.BaseOffset, b.LastOffset, b.Count, b.BaseSequence, b.LastSequence(), b.ProducerID, b.ProducerEpoch,
			b.LeaderEpoch, b.Transactional, b.Control, optionalLong(b.HasDeleteHorizon, int64(b.BaseTimestamp)))
	}
	_, err := fmt.Fprintf(d.out, " position: %d %s: %d size: %d magic: %d compresscodec: %s crc: %d isvalid: %t\n",
		b.Position, payload.TimestampType(b), b.MaxTimestamp, b.Size, b.Magic, b.Codec, b.CRC, v.crcValid)
	for i := 0; i < len(v.records) && err == nil; i++ {
		if d.Range.holds(v.records[i].Offset) {
			_, err = d.out.Write(append(d.appendKafkaRecord(d.out.AvailableBuffer(), v, i), '\n'))
		}
	}
	return err
}

func (d *dumper) appendKafkaRecord(out []byte, v *visit, i int) []byte {
	b, r := v.batch, v.records[i]
	number := func(label string, n int64) { out = strconv.AppendInt(append(append(out, label...), ": "...), n, 10) }
	number("| offset", int64(r.Offset))
	out = append(out, ' ')
	number(payload.TimestampType(b), int64(r.Timestamp))
	number(" keySize", sizeOf(r.Key))
	number(" valueSize", sizeOf(r.Value))
	if b.Magic < 2 {
		crc, valid := v.decoder.LegacyCRC(i)
		out = fmt.Appendf(out, " isValid: %t crc: %d", valid, crc)
	} else {
		number(" sequence", int64(b.SequenceAt(r.Offset)))
		keys := make([][]byte, len(r.Headers))
		for k, header := range r.Headers {
			keys[k] = d.shown(header.Key)
		}
		out = append(append(append(out, " headerKeys: ["...), bytes.Join(keys, []byte(","))...), ']')
	}
	r, decoded := d.decode(b, r)
	switch {
	case decoded != nil && b.Control:
		return d.appendKafkaControl(out, r, decoded)
	case decoded != nil:
		return append(append(out, " payload: "...), d.shown(decoded.AppendJSON(nil))...)
	}
	if r.Key != nil {
		out = append(append(out, " key: "...), d.shown(r.Key)...)
	}
	if r.Value != nil {
		out = append(append(out, " payload: "...), d.shown(r.Value)...)
	}
	return out
}

var kafkaControlLabels = map[record.ControlType]string{
	record.ControlLeaderChange:   "LeaderChange:",
	record.ControlSnapshotHeader: "SnapshotHeader",
	record.ControlSnapshotFooter: "SnapshotFooter",
	record.ControlKRaftVersion:   "KRaftVersion",
	record.ControlVoters:         "KRaftVoters",
}

func (d *dumper) appendKafkaControl(out []byte, r record.Record, decoded *payload.Decoded) []byte {
	if kind, epoch, ok := record.ParseMarker(r.Key, r.Value); ok {
		return fmt.Appendf(out, " endTxnMarker: %s coordinatorEpoch: %d", kind, epoch)
	}
	kind, _ := record.ParseControlKey(r.Key)
	if label, known := kafkaControlLabels[kind]; known {
		return fmt.Appendf(out, " %s %s", label, d.shown(decoded.Data))
	}
	return fmt.Appendf(out, " controlType: %s", kind)
}

func sizeOf(p []byte) int64 {
	if p == nil {
		return -1
	}
	return int64(len(p))
}

// shown returns bytes as Java prints them, or escaped for a terminal.
func (d *dumper) shown(p []byte) []byte {
	switch {
	case d.ui.Width() > 0:
		return []byte(ui.Escape(string(p)))
	case utf8.Valid(p):
		return p
	}
	replaced, _ := unicode.UTF8.NewDecoder().Bytes(p) // it replaces what it cannot read
	return replaced
}
