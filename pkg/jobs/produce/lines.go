package produce

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/textfile"
	"kdir/pkg/base/units"
)

const readBytes = 1 << 20

// newLineScanner splits as Java's BufferedReader does: at LF, CRLF or a lone CR.
func newLineScanner(ctx context.Context, r io.Reader, maxLine int) *bufio.Scanner {
	scanner := bufio.NewScanner(decoded(interruptible{ctx, r}))
	scanner.Buffer(make([]byte, readBytes), maxLine+readBytes)
	scanner.Split((&lineSplitter{maxLine: maxLine}).split)
	return scanner
}

// decoded is textfile.NewReader, but saves its copies where the first byte rules out a byte order mark.
func decoded(r io.Reader) io.Reader {
	const lowestOfMarks = 0xef
	buffered := bufio.NewReaderSize(r, 64<<10) // the decoder reads only 4 KiB at a time; a larger read passes by
	switch first, err := buffered.Peek(1); {
	case errors.Is(err, io.EOF): // a terminal would wait for a second Ctrl-D
		return bytes.NewReader(nil)
	case err == nil && first[0] < lowestOfMarks:
		return buffered
	}
	return textfile.NewReader(buffered)
}

type lineSplitter struct {
	maxLine  int
	searched int // the bytes of a long line that are known to hold no end
	started  bool
}

func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if !s.started {
		if len(data) < signatureBytes && !atEOF {
			return 0, nil, nil
		}
		if err := checkSignature(data); err != nil {
			return 0, nil, err
		}
		s.started = true
	}
	end := lineEnd(data, s.searched)
	switch {
	case end > s.maxLine:
		return 0, nil, failure.Invalid("it is longer than the limit of %s; is this a file of lines?",
			units.FormatSize(int64(s.maxLine)))
	case !atEOF && (end == len(data) || end == len(data)-1 && data[end] == '\r'):
		s.searched = end
		return 0, nil, nil
	case len(data) == 0:
		return 0, nil, nil
	}
	s.searched, advance = 0, min(end+1, len(data))
	if advance < len(data) && data[end] == '\r' && data[advance] == '\n' {
		advance++
	}
	return advance, data[:end], nil
}

// lineEnd returns the position of the first CR or LF, or the length. It looks
// at a little at a time, since a file may lack one of the two altogether.
func lineEnd(data []byte, from int) int {
	const step = 1024
	for ; from < len(data); from += step {
		part := data[from:min(from+step, len(data))]
		lf := bytes.IndexByte(part, '\n')
		if lf >= 0 {
			part = part[:lf]
		}
		if cr := bytes.IndexByte(part, '\r'); cr >= 0 {
			return from + cr
		}
		if lf >= 0 {
			return from + lf
		}
	}
	return len(data)
}

const signatureBytes = 4

// checkSignature refuses the files that are most often given by mistake.
func checkSignature(start []byte) error {
	if len(start) < signatureBytes {
		return nil
	}
	switch head := string(start[:signatureBytes]); {
	case head[:3] == "\x1f\x8b\x08", head == "\x28\xb5\x2f\xfd", head == "PK\x03\x04":
		return failure.Invalid("the input is compressed; unpack it, as with zcat FILE | kdir records append")
	case head[0] == 0 && head[2] == 0, head[1] == 0 && head[3] == 0:
		return failure.Invalid(
			"it starts with NUL bytes, so it is binary, or UTF-16 without a byte order mark; save it as UTF-8, or use --encoding base64",
		)
	}
	return nil
}

// interruptible lets a signal end a read from a pipe or a terminal. The
// abandoned read may still fill its buffer, so none may follow it.
type interruptible struct {
	ctx    context.Context
	reader io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	type result struct {
		n   int
		err error
	}
	done := make(chan result, 1)
	go func() {
		n, err := r.reader.Read(p)
		done <- result{n, err}
	}()
	select {
	case read := <-done:
		return read.n, read.err
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	}
}
