package groups

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/textfile"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/filter"
	"kdir/store"
	"kdir/store/record"
)

// File is offsets in the CSV of kafka-consumer-groups: topic,partition,offset, or with the group in front.
// It is by group, and "" stands for any.
type File map[string]map[store.TopicPartition]record.Offset

// ReadFile also takes what a spreadsheet saves: a title row, semicolons or tabs, and empty cells at the end.
func ReadFile(r io.Reader, name string) (File, error) {
	const maxBytes = 64_000_000
	text, err := textfile.ReadFrom(r, name, maxBytes)
	if err != nil {
		return nil, failure.Invalid("%w", err)
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x1a", "").Replace(text)
	rows := csv.NewReader(strings.NewReader(text))
	if first, _, _ := strings.Cut(strings.TrimSpace(text), "\n"); !strings.Contains(first, ",") &&
		strings.ContainsAny(first, ";\t") {
		rows.Comma = rune(first[strings.IndexAny(first, ";\t")])
	}
	rows.FieldsPerRecord, rows.Comment, rows.TrimLeadingSpace = -1, '#', rows.Comma != '\t'
	file := File{}
	for {
		row, err := rows.Read()
		switch {
		case errors.Is(err, io.EOF) && len(file) == 0:
			return nil, failure.Invalid("%s holds no offset; write lines of topic,partition,offset", name)
		case errors.Is(err, io.EOF):
			return file, nil
		case err != nil:
			return nil, failure.Invalid("%s: %w", name, err)
		}
		if err := file.add(row); err != nil {
			line, _ := rows.FieldPos(0)
			return nil, failure.Invalid("%s, line %d: %w", name, line, err)
		}
	}
}

func (f File) add(row []string) error {
	for i := range row {
		row[i] = strings.TrimSpace(row[i])
	}
	for len(row) > 0 && row[len(row)-1] == "" {
		row = row[:len(row)-1]
	}
	if len(row) == 3 {
		row = append([]string{""}, row...)
	}
	if len(row) == 0 || len(row) == 4 && len(f) == 0 && strings.EqualFold(row[2], "partition") {
		return nil
	}
	if len(row) != 4 {
		return errors.New("it is not topic,partition,offset, nor group,topic,partition,offset")
	}
	partition, partitionErr := strconv.ParseUint(row[2], 10, 31)
	offset, offsetErr := strconv.ParseUint(row[3], 10, 63)
	if partitionErr != nil || offsetErr != nil {
		return fmt.Errorf("the partition %.40q and the offset %.40q must be whole numbers, in plain digits", row[2], row[3])
	}
	tp := store.TopicPartition{Topic: row[1], Partition: int32(partition)}
	if earlier, listed := f[row[0]][tp]; listed && earlier != record.Offset(offset) {
		return fmt.Errorf("it gives %s a second offset", tp)
	}
	if f[row[0]] == nil {
		f[row[0]] = map[store.TopicPartition]record.Offset{}
	}
	f[row[0]][tp] = record.Offset(offset)
	return nil
}

// For returns the filters and the target that move a group as the file says.
func (f File) For(group string) (filters []filter.Filter, _ Target, _ error) {
	offsets := map[store.TopicPartition]record.Offset{}
	maps.Copy(offsets, f[""])
	maps.Copy(offsets, f[group])
	if len(offsets) == 0 {
		return nil, nil, failure.Invalid("the file has no line for group %q", group)
	}
	for _, tp := range slices.SortedFunc(maps.Keys(offsets), store.TopicPartition.Compare) {
		if len(filters) == 0 || filters[len(filters)-1].Topics[0] != tp.Topic {
			filters = append(filters, filter.Filter{Topics: []string{tp.Topic}})
		}
		last := &filters[len(filters)-1]
		last.Partitions = append(last.Partitions, tp.Partition)
	}
	return filters, func(tp store.TopicPartition, _ *record.Offset) (record.Offset, error) {
		if offset, listed := offsets[tp]; listed {
			return offset, nil
		}
		return 0, errors.New("the file does not name it: a topic there takes no wildcard")
	}, nil
}

// WriteFile writes the new offsets of resets as ReadFile takes them, with the groups if there are several.
func WriteFile(w io.Writer, resets ...*Reset) error {
	rows := csv.NewWriter(w)
	for _, r := range resets {
		for _, o := range r.Offsets {
			row := []string{r.Group, o.Topic, ui.Int(o.Partition), ui.Int(o.New)}
			if len(resets) == 1 {
				row = row[1:]
			}
			_ = rows.Write(row) // Error tells
		}
	}
	rows.Flush()
	return rows.Error()
}
