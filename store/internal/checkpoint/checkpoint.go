// Package checkpoint reads and writes Kafka's small text files: the version 0,
// a count, and that many lines of fields. An empty file has no entries.
package checkpoint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"kdir/store/record"
)

// Key names a partition.
type Key struct {
	Topic     string
	Partition int32
}

// Offsets is one of a log dir's four checkpoints: lines of "topic partition offset".
type Offsets map[Key]record.Offset

// Epoch is a line of leader-epoch-checkpoint: the first offset written under a leader epoch.
type Epoch struct {
	Epoch int32
	Start record.Offset
}

// ParseOffsets reads a log dir's checkpoint.
func ParseOffsets(data []byte) (Offsets, error) {
	offsets := make(Offsets, len(data)/32)
	err := parse(data, "topic partition offset", func(fields []string) bool {
		partition, err := strconv.ParseInt(fields[1], 10, 32)
		offset, offsetErr := strconv.ParseInt(fields[2], 10, 64)
		offsets[Key{fields[0], int32(partition)}] = record.Offset(offset)
		return err == nil && offsetErr == nil
	})
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

// SalvageOffsets returns the entries that are still readable in a checkpoint that does not parse.
func SalvageOffsets(data []byte) Offsets {
	offsets := Offsets{}
	for line := range strings.Lines(strings.ReplaceAll(string(data), "\x00", "\n")) {
		if entry, err := ParseOffsets([]byte("0\n1\n" + line)); err == nil {
			maps.Copy(offsets, entry)
		}
	}
	return offsets
}

// Encode returns the file's content, sorted by partition.
func (o Offsets) Encode() []byte {
	data := fmt.Appendf(nil, "0\n%d\n", len(o))
	byName := func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	}
	for _, key := range slices.SortedFunc(maps.Keys(o), byName) {
		data = fmt.Appendf(data, "%s %d %d\n", key.Topic, key.Partition, o[key])
	}
	return data
}

// ParseEpochs reads leader-epoch-checkpoint.
func ParseEpochs(data []byte) ([]Epoch, error) {
	var epochs []Epoch
	err := parse(data, "epoch offset", func(fields []string) bool {
		epoch, err := strconv.ParseInt(fields[0], 10, 32)
		start, startErr := strconv.ParseInt(fields[1], 10, 64)
		epochs = append(epochs, Epoch{int32(epoch), record.Offset(start)})
		return err == nil && startErr == nil
	})
	if err != nil {
		return nil, err
	}
	return epochs, nil
}

// SalvageEpochs returns the entries of leader-epoch-checkpoint up to the first
// that is cut short, unreadable or out of order, and whether they are the whole file.
func SalvageEpochs(data []byte) (epochs []Epoch, whole bool) {
	lines := strings.Split(string(data), "\n")
	for i := 2; i < len(lines)-1; i++ {
		entry, err := ParseEpochs([]byte("0\n1\n" + lines[i]))
		if n := len(epochs); err != nil || n > 0 && (entry[0].Epoch <= epochs[n-1].Epoch || entry[0].Start < epochs[n-1].Start) {
			break
		}
		epochs = append(epochs, entry[0])
	}
	all, err := ParseEpochs(data)
	return epochs, err == nil && len(all) == len(epochs)
}

// EncodeEpochs returns the content of leader-epoch-checkpoint.
func EncodeEpochs(epochs []Epoch) []byte {
	data := fmt.Appendf(nil, "0\n%d\n", len(epochs))
	for _, e := range epochs {
		data = fmt.Appendf(data, "%d %d\n", e.Epoch, e.Start)
	}
	return data
}

// parse hands each entry's fields to take, which says whether they are well formed.
func parse(data []byte, shape string, take func(fields []string) bool) error {
	width, quotedShape := len(strings.Fields(shape)), strconv.Quote(shape)
	var number, position, count int
	for raw := range strings.Lines(string(data)) {
		number++
		line := strings.TrimRight(raw, "\r\n")
		var want string
		var ok bool
		switch number {
		case 1:
			want, ok = "the version 0", line == "0"
		case 2:
			var err error
			count, err = strconv.Atoi(line)
			want, ok = "the number of entries", err == nil
		default:
			fields := strings.Fields(line)
			want, ok = quotedShape, len(fields) == width && take(fields)
		}
		if !ok {
			return malformed(position, line, fmt.Sprintf("line %d is %.40q, not %s", number, line, want))
		}
		position += len(raw)
	}
	if found := max(number-2, 0); found != count {
		return malformed(position, "", fmt.Sprintf("it announces %d entries and has %d", count, found))
	}
	return nil
}

func malformed(position int, line, detail string) error {
	damage := record.BadHeader
	if strings.HasPrefix(line, "\x00") {
		damage, detail = record.Zeros, "it is filled with NUL bytes"
	}
	return &record.CorruptError{Position: record.Position(position), Damage: damage, Detail: detail}
}
