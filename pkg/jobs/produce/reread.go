package produce

import (
	"errors"
	"fmt"
	"io"

	"github.com/zeebo/xxh3"
)

// blockBytes is how much of a file one hash covers.
const blockBytes = 1 << 20

// checkedFile is an input that is read a second time, which costs less than a copy of it.
// Write gets the bytes of the first reading, and the second yields only the same.
type checkedFile struct {
	file   io.ReaderAt
	size   int64
	hashes []uint64 // of each whole block
	last   xxh3.Hasher
}

func (f *checkedFile) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n, _ := f.last.Write(rest[:min(len(rest), int(blockBytes-f.size%blockBytes))]) // a hash takes all
		rest, f.size = rest[n:], f.size+int64(n)
		if f.size%blockBytes == 0 {
			f.hashes = append(f.hashes, f.last.Sum64())
			f.last.Reset()
		}
	}
	return len(p), nil
}

// again ends where the first reading did, even if the file has grown.
func (f *checkedFile) again() io.Reader {
	return &rereader{checkedFile: f, buffer: make([]byte, blockBytes)}
}

type rereader struct {
	*checkedFile
	at             int64
	buffer, unread []byte
}

var errChanged = errors.New("it has changed since it was checked\nNothing was appended")

func (r *rereader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		if err := r.readBlock(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *rereader) readBlock() error {
	block, want := r.buffer[:min(blockBytes, r.size-r.at)], r.last.Sum64()
	switch len(block) {
	case 0:
		return io.EOF
	case blockBytes:
		want = r.hashes[r.at/blockBytes]
	}
	n, err := r.file.ReadAt(block, r.at)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("%w\nNothing was appended", err)
	case n < len(block) || xxh3.Hash(block) != want:
		return errChanged
	}
	r.at, r.unread = r.at+int64(n), block
	return nil
}
