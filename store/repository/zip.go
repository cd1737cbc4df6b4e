package repository

import (
	"bytes"
	"encoding/json"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
)

var (
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
	gzipWriters = sync.Pool{New: func() any {
		w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
		return w
	}}
)

// zipJSON returns gzip with a line of JSON for each value.
func zipJSON(values ...any) ([]byte, error) {
	var content bytes.Buffer
	zipped := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(zipped)
	zipped.Reset(&content)
	for _, value := range values {
		if err := json.NewEncoder(zipped).Encode(value); err != nil {
			return nil, err
		}
	}
	err := zipped.Close()
	return content.Bytes(), err
}

// unzipJSON reads the first of zipJSON's values, from at most limit bytes of JSON.
func unzipJSON(content []byte, limit int64, values ...any) error {
	unzipped := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(unzipped)
	if err := unzipped.Reset(bytes.NewReader(content)); err != nil {
		return err
	}
	decoder := json.NewDecoder(io.LimitReader(unzipped, limit))
	for _, value := range values {
		if err := decoder.Decode(value); err != nil {
			return err
		}
	}
	return nil
}
