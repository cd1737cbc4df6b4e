package storetest

import (
	"io"
	"syscall"
	"time"
)

// handle is an open file of a Disk.
type handle struct {
	disk *Disk
	file *inode
	path string
}

func (h *handle) ReadAt(p []byte, at int64) (int, error) {
	h.disk.mu.Lock()
	c := h.file.content
	h.disk.mu.Unlock()
	n := int(min(int64(len(p)), max(c.size-at, 0)))
	copied := copy(p[:n], c.data[min(at, int64(len(c.data))):])
	clear(p[copied:n])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (h *handle) WriteAt(p []byte, at int64) (int, error) {
	err := h.disk.write("write", h.path, func() error {
		old := h.file.content
		length := max(int64(len(old.data)), at+int64(len(p)))
		if growth := blocks(length) - blocks(int64(len(old.data))); growth > h.disk.capacity-h.disk.top.used() {
			return syscall.ENOSPC
		}
		data := make([]byte, length)
		copy(data, old.data)
		copy(data[at:], p)
		h.set(data, max(old.size, length))
		return nil
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (h *handle) Truncate(size int64) error {
	return h.disk.write("truncate", h.path, func() error {
		data := h.file.content.data
		h.set(data[:min(size, int64(len(data)))], size)
		return nil
	})
}

func (h *handle) set(data []byte, size int64) {
	h.file.content, h.file.info.ModTime = content{data, size, versions.Add(1)}, time.Now()
}

func (h *handle) Sync() error {
	return h.disk.write("sync", h.path, func() error {
		h.file.synced = h.file.content
		return nil
	})
}

func (*handle) Close() error { return nil }
