package payload

import (
	"bytes"
	"encoding/base64"

	"kdir/store/record"
)

// LooksLikeBase64 reports whether a record's key and value could be mistaken for
// base64. Decimal and hex numbers do not count, although many of them would decode.
func LooksLikeBase64(r *record.Record) bool {
	return MayBeBase64(r) && (!isHex(r.Key) || !isHex(r.Value))
}

// MayBeBase64 reports whether a record's key and value would decode as base64.
func MayBeBase64(r *record.Record) bool { return decodes(r.Key) && decodes(r.Value) }

func decodes(text []byte) bool {
	if len(text)%4 != 0 {
		return false
	}
	// In pieces, so that other text fails early and nothing is allocated.
	var decoded [48]byte
	for len(text) > 0 {
		piece := text[:min(len(text), len(decoded)/3*4)]
		if _, err := base64.StdEncoding.Decode(decoded[:], piece); err != nil {
			return false
		}
		text = text[len(piece):]
	}
	return true
}

func isHex(text []byte) bool { return len(bytes.TrimLeft(text, "0123456789abcdef")) == 0 }
