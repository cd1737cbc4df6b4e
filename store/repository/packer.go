package repository

import (
	"hash/crc32"
	"io"

	"filippo.io/age"

	"kdir/store/record"
)

const (
	// extentBytes bounds what a reader holds, and what one bad bit costs. Only a single batch makes an extent larger.
	extentBytes = 2 << 20
	// dataFileBytes bounds what a writer holds. A file goes to a bucket in one request.
	dataFileBytes = 4 << 20
)

// Packer writes batches into data files. Each goroutine needs its own.
// A file holds one topic, so that no other topic's retention keeps its records from a prune.
type Packer struct {
	run        *Run
	recipients []Recipient
	topic      string
	name       string
	file       fileBuffer // nil between files

	extents []Extent
	// open is where the last of the extents is still being written.
	open io.WriteCloser
}

type fileBuffer []byte

func (f *fileBuffer) Write(p []byte) (int, error) {
	*f = append(*f, p...)
	return len(p), nil
}

func (*fileBuffer) Close() error { return nil }

// NewPacker returns a packer. Flush it before the run commits.
func (run *Run) NewPacker() *Packer { return &Packer{run: run, recipients: run.recipients} }

func (p *Packer) encrypts() bool { return len(p.recipients) > 0 }

// Add appends the next batch of a log, which is from a segment unless that is nil. In a dry run it needs only the header.
func (p *Packer) Add(topic string, batch *record.Batch, segment *Segment) error {
	if p.open != nil {
		if e := &p.extents[len(p.extents)-1]; e.Segment != segment || e.Bytes+batch.Size > extentBytes || !p.fits(batch) {
			if err := p.closeExtent(); err != nil {
				return err
			}
		}
	}
	if p.open == nil {
		if err := p.openExtent(topic, batch, segment); err != nil {
			return err
		}
	}
	p.extents[len(p.extents)-1].count(batch, p.encrypts())
	if p.run.dryRun {
		return nil
	}
	_, err := p.open.Write(batch.Raw)
	return err
}

func (p *Packer) fits(batch *record.Batch) bool {
	return int64(len(p.file))+batch.Size <= dataFileBytes
}

func (p *Packer) openExtent(topic string, batch *record.Batch, segment *Segment) (err error) {
	if topic != p.topic || !p.fits(batch) {
		p.Flush()
	}
	if err := p.run.Err(); err != nil {
		return err
	}
	suffix := ".log"
	if p.encrypts() {
		suffix += ".age"
	}
	if p.file == nil {
		p.topic, p.name, p.file = topic, p.run.nextName(dataDir, suffix), p.run.takeFileBuffer()
	}
	e := Extent{
		File:         p.name,
		Position:     int64(len(p.file)),
		Encrypted:    p.encrypts(),
		First:        batch.BaseOffset,
		MaxTimestamp: record.NoTimestamp,
		Segment:      segment,
	}
	open := io.WriteCloser(&p.file)
	if e.Encrypted {
		keys := make([]age.Recipient, len(p.recipients))
		for i, recipient := range p.recipients {
			keys[i] = recipient.Recipient
		}
		if open, err = age.Encrypt(&p.file, keys...); err != nil {
			return err
		}
	}
	p.extents, p.open = append(p.extents, e), open
	return nil
}

func (p *Packer) closeExtent() error {
	if p.open == nil {
		return nil
	}
	err := p.open.Close()
	e := &p.extents[len(p.extents)-1]
	e.Length, e.CRC, p.open = int64(len(p.file))-e.Position, crc32.ChecksumIEEE(p.file[e.Position:]), nil
	if p.run.dryRun {
		e.Length = e.Bytes
	}
	return err
}

// Take ends an extent, and returns those that were written since the last call.
func (p *Packer) Take() ([]Extent, error) {
	err := p.closeExtent()
	extents := p.extents
	p.extents = nil
	return extents, err
}

// Flush starts to store the current file. It follows a Take.
func (p *Packer) Flush() {
	if p.file != nil {
		content := withTrailer(p.name, p.file)
		p.run.upload(p.name, content, func() { p.run.returnFileBuffer(content) })
		p.file = nil
	}
}

// takeFileBuffer has room for what encryption and the trailer add.
func (run *Run) takeFileBuffer() []byte {
	select {
	case buffer := <-run.spare:
		return buffer[:0]
	default:
		return make([]byte, 0, dataFileBytes+128<<10)
	}
}

func (run *Run) returnFileBuffer(buffer []byte) {
	select {
	case run.spare <- buffer:
	default:
	}
}
