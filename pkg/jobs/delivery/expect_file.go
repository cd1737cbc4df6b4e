package delivery

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/textfile"
	"kdir/pkg/base/units"
)

// List is the ids that were sent, one on each line.
type List struct {
	Name string
	io.Reader
}

const (
	maxLineBytes = 1 << 20
	separators   = ",;\t|"
)

// shape is what the ids in a topic look like. A line of the list that is unlike
// all of them is more likely a title or a row of a table than a lost message.
type shape struct {
	numbers, texts, separators, spaces, binary bool
}

func (s *shape) note(i id) {
	if _, isNumber := i.number(); isNumber {
		s.numbers = true
		return
	}
	s.texts = true
	for _, c := range i[1:] {
		switch c {
		case ',', ';', '\t', '|':
			s.separators = true
		case ' ':
			s.spaces = true
		}
	}
	s.binary = s.binary || !utf8.Valid(i[1:])
}

func (s shape) objection(i id) string {
	_, isNumber := i.number()
	switch text := i[1:]; {
	case isNumber:
		return ""
	case !s.binary && len(text) <= maxIDBytes && !utf8.Valid(text):
		return "is not UTF-8; save the file as UTF-8"
	case s.numbers && !s.texts:
		return "is not plain digits, as every id in the topic is; put one id on each line, with no titles, columns or number formats"
	case !s.separators && bytes.ContainsAny(text, separators):
		return "has a separator, which no id in the topic has; keep only the column of ids"
	case s.texts && !s.spaces && bytes.IndexByte(text, ' ') >= 0:
		return "has a space, which no id in the topic has; put one id on each line, with no titles or notes"
	}
	return ""
}

// readList adds the list's ids to the sorter. The topic must have been read.
func (a *audit) readList(list *List) error {
	lines := bufio.NewScanner(textfile.NewReader(list))
	lines.Buffer(nil, maxLineBytes)
	lines.Split(splitAnyLineEnd)
	var number, listed int
	for lines.Scan() {
		if number++; number%checkEvery == 0 && a.ctx.Err() != nil {
			return a.ctx.Err()
		}
		if bytes.IndexByte(lines.Bytes(), 0) >= 0 {
			return failure.Invalid(
				"%s holds NUL bytes, so it is binary, or UTF-16 without a byte order mark: save it as UTF-8",
				list.Name,
			)
		}
		text := a.shape.clean(lines.Bytes())
		if len(text) == 0 || isComment(text) || listed == 0 && a.isTitle(string(text)) {
			continue
		}
		i := a.idOf(text)
		if objection := a.shape.objection(i); objection != "" {
			return failure.Invalid("%s, line %d: %.80q %s", list.Name, number, text, objection)
		}
		if err := a.sorter.Add(i, []byte{byte(inList)}); err != nil {
			return err
		}
		listed++
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return failure.Invalid("%s, line %d is longer than the limit of %s; put one id on each line", list.Name, number+1,
			units.FormatSize(maxLineBytes))
	case err != nil:
		return fmt.Errorf("read %s: %w", list.Name, err)
	case listed == 0:
		return failure.Invalid("%s lists no id; put one on each line", list.Name)
	}
	return nil
}

// clean drops what spreadsheets and jq put around a value: blanks, empty cells and quotes.
func (s shape) clean(line []byte) []byte {
	line = bytes.TrimSpace(bytes.TrimSuffix(line, []byte("\x1a"))) // how DOS ends a file
	if !s.separators {
		line = bytes.TrimSpace(bytes.Trim(line, separators))
	}
	if last := len(line) - 1; last > 0 && line[0] == '"' && bytes.IndexByte(line[1:], '"') == last-1 {
		return bytes.TrimSpace(line[1:last])
	}
	return line
}

// isComment asks for a space after the mark, since #1042 is a likely id.
func isComment(text []byte) bool {
	return text[0] == '#' && (len(text) == 1 || text[1] == ' ')
}

func (a *audit) isTitle(text string) bool {
	text = strings.ToLower(text)
	return text == "id" || text == "ids" || strings.HasSuffix(text, "_id") || strings.EqualFold(text, a.Source.name)
}

// splitAnyLineEnd ends a line at LF, CRLF or a lone CR.
func splitAnyLineEnd(data []byte, atEOF bool) (advance int, line []byte, err error) {
	switch end := bytes.IndexAny(data, "\r\n"); {
	case end < 0, data[end] == '\r' && end == len(data)-1:
		return bufio.ScanLines(data, atEOF)
	case data[end] == '\r' && data[end+1] == '\n':
		return end + 2, data[:end], nil
	default:
		return end + 1, data[:end], nil
	}
}
