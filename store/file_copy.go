package store

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/zeebo/xxh3"

	"kdir/store/internal/vfs"
)

const copyBuffer = 1 << 20

// copyVerified copies a range of the file, with the file's modification time. The copy gets its
// final name only after it was read back from the disk. The caller syncs the directory.
func (f *File) copyVerified(ctx context.Context, from, length int64, to string, like vfs.Info, progress func(int64)) error {
	if !f.info.Mode.IsRegular() {
		return fmt.Errorf("%s is not a regular file", f.Path())
	}
	d, temporary := f.in.disk, to+temporarySuffix
	written, err := d.hashFile(ctx, f.Path(), from, length, progress, func(content io.Reader) error {
		return d.writeFile(temporary, like, content)
	})
	if err != nil {
		return err
	}
	d.fs.Uncache(temporary)
	read, err := d.hashFile(ctx, temporary, 0, length, progress, nil)
	if err != nil {
		return err
	}
	if read != written {
		return fmt.Errorf("%s reads back differently from %s, which was kept; check the disk", temporary, f.Path())
	}
	if err := d.fs.SetModTime(temporary, f.ModTime()); err != nil {
		return err
	}
	return d.fs.Rename(temporary, to)
}

// hashFile returns the hash of a range of a file. If use is set, it gets the same bytes.
func (d disk) hashFile(
	ctx context.Context,
	path string,
	from, length int64,
	progress func(int64),
	use func(io.Reader) error,
) (xxh3.Uint128, error) {
	file, err := d.fs.Open(path)
	if err != nil {
		return xxh3.Uint128{}, err
	}
	defer func() { _ = file.Close() }()
	hash, left := xxh3.New(), length
	section := io.NewSectionReader(file, from, length)
	content := bufio.NewReaderSize(readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := section.Read(p)
		_, _ = hash.Write(p[:n]) // never fails
		left -= int64(n)
		if progress != nil {
			progress(int64(n))
		}
		return n, err
	}), int(min(length, copyBuffer)))
	if use != nil {
		err = use(content)
	} else {
		_, err = content.Discard(int(length))
	}
	if left > 0 && (err == nil || errors.Is(err, io.EOF)) {
		err = fmt.Errorf("%s ends %d bytes early", path, left)
	}
	return hash.Sum128(), err
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }
