package payload

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf8"

	"kdir/pkg/base/ui"
)

// Window is what Kafka Streams puts after a key. Times are big-endian milliseconds.
type Window string

// The windows.
const (
	timeWindow    Window = "time"       // the start, in a topic that Streams writes to
	storeWindow   Window = "time-store" // the start and a sequence number, in the changelog of a window store
	sessionWindow Window = "session"    // the end, and then the start
)

// Windows lists them all.
func Windows() []Window { return []Window{timeWindow, storeWindow, sessionWindow} }

func (w Window) size() int {
	switch w {
	case timeWindow:
		return 8
	case storeWindow:
		return 12
	case sessionWindow:
		return 16
	}
	return 0
}

// decode returns an object of the window and the key within it, which inner decodes.
func (w Window) decode(p []byte, inner func([]byte) Field) Field {
	if len(p) < w.size() {
		return Field{Err: fmt.Errorf("it has %s, and a %s window alone has %d", ui.Count(len(p), "byte"), w, w.size())}
	}
	key, window := p[:len(p)-w.size()], p[len(p)-w.size():]
	first := int64(binary.BigEndian.Uint64(window))
	f := inner(key)
	switch {
	case f.Err != nil:
		return f
	case f.JSON != nil:
		f.JSON = append([]byte(`{"key":`), f.JSON...)
	case utf8.Valid(key):
		f.JSON = appendMember([]byte(`{"key`), key, Text)
	default:
		return Field{Err: errors.New("the key within its window is not text; pass --key-format or --key-schema")}
	}
	switch w {
	case timeWindow:
		f.JSON = fmt.Appendf(f.JSON, `,"window_start":%d}`, first)
	case storeWindow:
		f.JSON = fmt.Appendf(f.JSON, `,"window_start":%d,"sequence":%d}`, first, int32(binary.BigEndian.Uint32(window[8:])))
	case sessionWindow:
		f.JSON = fmt.Appendf(f.JSON, `,"window_start":%d,"window_end":%d}`, int64(binary.BigEndian.Uint64(window[8:])), first)
	}
	if numbers := f.numbers; numbers != nil {
		f.numbers = func(value any) any {
			if object, ok := value.(map[string]any); ok {
				object["key"] = numbers(object["key"])
			}
			return value
		}
	}
	return f
}
