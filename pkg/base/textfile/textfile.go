// Package textfile reads text as editors and shells save it: UTF-8 with or
// without a byte order mark, or UTF-16.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
)

// NewReader drops a byte order mark and turns UTF-16 that has one into UTF-8.
// Any other bytes pass unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read returns a file's text with every line ending in \n. It refuses more than maxBytes.
func Read(path string, maxBytes int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return ReadFrom(file, path, maxBytes)
}

// ReadFrom is Read for a stream, which errors call by name.
func ReadFrom(r io.Reader, name string, maxBytes int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(NewReader(r), maxBytes+1))
	if err != nil {
		return "", fmt.Errorf("read %s: %w", name, err)
	}
	if int64(len(data)) > maxBytes {
		return "", failure.Invalid("%s is larger than the limit of %s; is it the right file?", name, units.FormatSize(maxBytes))
	}
	text := string(data)
	if strings.Contains(text, "\x00") {
		return "", failure.Invalid(
			"%s holds NUL bytes, so it is binary, or UTF-16 without a byte order mark: save it as UTF-8",
			name,
		)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), nil
}
