// Package produce turns lines of text or JSON into records, and appends them to a topic.
//
// An Input is read line by line, and each record is checked against the topic's
// Rules and given its partition. The batches wait in a spool until all have
// passed, or a large file is read twice. So a refusal comes before the first
// write, on disk and in a cluster.
package produce

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/partitioner"
	"kdir/pkg/core/payload"
	"kdir/store/record"
)

// Format is what one line of input is.
type Format string

// The formats. The zero value is Lines, but refuses what is plainly meant as JSON.
const (
	Lines Format = "lines"
	JSON  Format = "json"
)

// AnyPartition leaves the choice of a partition to the key.
const AnyPartition int32 = -1

// Input is a stream of records, and how to read it.
type Input struct {
	Name   string // for messages
	Reader io.Reader
	// File, if set, has the bytes of Reader once more.
	File   *io.SectionReader
	Format Format
	// Encoding is "" if the user named none. It is then text, unless a line names its own.
	Encoding payload.Encoding

	// These three are for Lines.
	KeySeparator   string
	NullMarker     *string
	KeepEmptyLines bool

	// Headers are added to every record.
	Headers []record.Header
	// Partition takes the records that name none.
	Partition int32
	// Repartition ignores the partition that a record names.
	Repartition bool
	// KeepPartitions trusts the partitions that a copy names, wherever its keys belong.
	KeepPartitions bool
	// Partitioner is "" if the user named none.
	Partitioner partitioner.Name
	// Now stamps the records that have no timestamp.
	Now record.Timestamp
}

// entry is one record of the input. Its bytes are valid until the next.
type entry struct {
	record.Record
	partition int32
	named     bool // the line itself gives the partition
	copied    bool // the line names the topic that it is from
}

// parser holds what reading an Input has seen so far.
type parser struct {
	Input
	again   bool // the lines have been read before, and their oddities counted
	line    int64
	entry   entry
	scratch []byte // the entry's decoded bytes
	topic   []byte // the one that the JSON lines name

	// These three are of the JSON line that is being read.
	marks     marks
	encodable []encodable
	notText   error

	emptyLines, notUTF8, firstNotUTF8, aborted int64
	unmarked                                   unmarked
}

// each hands every record to take. An error from failure.Invalid gets the line's number.
func (p *parser) each(ctx context.Context, maxLine int, take func(*entry) error) error {
	lines := newLineScanner(ctx, p.Reader, maxLine)
	for lines.Scan() && lines.Err() == nil { // after a failed read, the rest is half a line
		p.line++
		skip, err := p.parse(lines.Bytes())
		if err != nil {
			return p.badLine(err)
		}
		if skip {
			continue
		}
		if err := take(&p.entry); err != nil {
			if failure.IsInvalid(err) {
				return p.badLine(err)
			}
			return err
		}
	}
	// Ctrl-C also ends the program that feeds us, which looks like the end of the input.
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := lines.Err(); failure.IsInvalid(err) {
		p.line++
		return p.badLine(err)
	} else if err != nil {
		return fmt.Errorf("read %s: %w", p.Name, err)
	}
	return p.unmarked.check(p.Name)
}

func (p *parser) badLine(cause error) error {
	return failure.Invalid("%s, line %d: %w\nNothing was appended", p.Name, p.line, cause)
}

func (p *parser) parse(line []byte) (skip bool, err error) {
	p.entry = entry{Record: record.Record{Timestamp: p.Now, Headers: p.entry.Headers[:0]}, partition: AnyPartition}
	p.scratch = p.scratch[:0]
	switch {
	case p.Format == JSON:
		// Files that were saved with a byte order mark keep it when they are joined.
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
		if len(bytes.TrimSpace(line)) == 0 {
			return true, nil
		}
		if err = p.parseJSON(line); err == nil && p.marks.aborted {
			p.aborted++
			return true, nil
		}
	case !p.KeepEmptyLines && p.isEmpty(line):
		p.emptyLines++
		return true, nil
	default:
		err = p.parseText(line)
	}
	p.entry.Headers = append(p.entry.Headers, p.Headers...)
	if p.entry.named = !p.Repartition && p.entry.partition != AnyPartition; !p.entry.named {
		p.entry.partition = p.Partition
	}
	return false, err
}

// isEmpty includes a line of blanks where that cannot be a record.
func (p *parser) isEmpty(line []byte) bool {
	return len(line) == 0 ||
		p.KeySeparator != "" && len(bytes.TrimSpace(line)) == 0 && !bytes.Contains(line, []byte(p.KeySeparator))
}

func (p *parser) parseText(line []byte) (err error) {
	if p.line == 1 && p.Format == "" {
		if err := checkNotPrinted(line); err != nil {
			return err
		}
	}
	if !p.again && !utf8.Valid(line) {
		if p.notUTF8++; p.notUTF8 == 1 {
			p.firstNotUTF8 = p.line
		}
	}
	if p.KeySeparator != "" {
		key, value, found := bytes.Cut(line, []byte(p.KeySeparator))
		if !found {
			return fmt.Errorf("%.40q lacks the key separator %q", line, p.KeySeparator)
		}
		if p.entry.Key, err = p.textField("key", key); err != nil {
			return err
		}
		line = value
	}
	p.entry.Value, err = p.textField("value", line)
	return err
}

// checkNotPrinted refuses the first line of what records read prints, which is no record's value.
func checkNotPrinted(line []byte) error {
	switch words := bytes.Fields(line[:min(len(line), 200)]); {
	case bytes.HasPrefix(line, []byte(`{"topic":`)) && bytes.Contains(line, []byte(`,"offset":`)):
		return errors.New(
			"this looks like the output of records read; pass --input json, or --input lines to keep each line as a value",
		)
	case len(words) > 1 && string(words[0]) == "PARTITION" && string(words[1]) == "OFFSET":
		return errors.New(
			"this looks like the table of records read; read with -o json and pass --input json, or pass --input lines to keep each line as a value",
		)
	}
	return nil
}

func (p *parser) textField(name string, text []byte) ([]byte, error) {
	switch {
	case p.NullMarker != nil && string(text) == *p.NullMarker:
		return nil, nil
	case p.Encoding == payload.Base64:
		return p.decodeBase64(name, text)
	}
	return text, nil
}

// notes says what was odd about the input, though no reason to refuse it.
func (p *parser) notes() []string {
	notes := []string{}
	if p.emptyLines > 0 {
		notes = append(notes,
			fmt.Sprintf("Skipped %s; --keep-empty-lines makes each a record.", ui.Count(p.emptyLines, "empty line")))
	}
	if p.notUTF8 > 0 {
		notes = append(
			notes,
			fmt.Sprintf("The bytes of %s, first line %d, are not UTF-8. They are taken as they are.",
				ui.Count(p.notUTF8, "line"), p.firstNotUTF8),
		)
	}
	if p.aborted > 0 {
		notes = append(notes, fmt.Sprintf("Left out %s of aborted transactions.", ui.Count(p.aborted, "record")))
	}
	return notes
}
