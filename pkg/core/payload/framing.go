package payload

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"

	"kdir/store/record"
)

// Framing is what a serializer puts before a payload to name its schema. Numbers are big-endian.
//
//	confluent      00, an id of 4 bytes and, for Protobuf, the path of the message within its file.
//	               The same can be in a header, or there 01, a GUID of 16 bytes and the path.
//	apicurio       00, an id of 8 bytes (4 since version 3) or an id in a header. Protobuf then names its message.
//	glue           03, 00 or 05 for zlib, and a UUID. Protobuf then numbers its message.
//	single-object  c3 01, and the CRC-64 of the Avro schema, little-endian.
type Framing string

// The framings.
const (
	anyFraming   Framing = "auto"
	bare         Framing = "none"
	confluent    Framing = "confluent"
	apicurio     Framing = "apicurio"
	glue         Framing = "glue"
	singleObject Framing = "single-object"
)

// Framings lists them all.
func Framings() []Framing {
	return []Framing{anyFraming, bare, confluent, apicurio, glue, singleObject}
}

func (f Framing) describe() string {
	switch f {
	case confluent:
		return "in the schema registry's framing"
	case apicurio:
		return "in Apicurio's framing"
	case glue:
		return "in AWS Glue's framing"
	case singleObject:
		return "in Avro's single-object encoding"
	}
	return "without framing"
}

// frame is one way to read a key or a value.
type frame struct {
	framing Framing
	payload []byte
	// id or guid names the schema in Confluent's framing.
	id   int32
	guid string
	// inHeader is set if a header names the schema. path is then the rest of that header.
	inHeader bool
	path     []byte
	// fingerprint is set in the single-object encoding.
	fingerprint uint64
	compressed  bool
}

// headerFrame returns the reading that the record's last header with a schema id asks for.
func headerFrame(part Part, headers []record.Header, p []byte) (_ frame, found bool) {
	for _, header := range slices.Backward(headers) {
		switch string(header.Key) {
		case "__" + string(part) + "_schema_id":
			if id, guid, path, err := new(sr.ConfluentHeader).DecodeIDOrGUID(header.Value); err == nil {
				return frame{framing: confluent, payload: p, id: int32(id), guid: guid, inHeader: true, path: path}, true
			}
		case "apicurio." + string(part) + ".globalId", "apicurio." + string(part) + ".contentId":
			return frame{framing: apicurio, payload: p, inHeader: true}, true
		}
	}
	return frame{}, false
}

// prefixFrame returns the framing that p begins like, or else p as it is. No two framings begin
// alike, but a bare payload can begin like any. told is the framing that the user named.
func prefixFrame(p []byte, told Framing) frame {
	const confluentBytes, apicurioBytes, glueBytes, singleObjectBytes = 5, 9, 18, 10
	switch {
	case len(p) >= confluentBytes && p[0] == 0:
		id := int32(binary.BigEndian.Uint32(p[1:]))
		switch {
		case id > 0 && told == apicurio:
			return frame{framing: apicurio, payload: p[confluentBytes:]}
		case id > 0 || id == 0 && told == confluent: // a small long begins with five zeros too
			return frame{framing: confluent, payload: p[confluentBytes:], id: id}
		case id == 0 && len(p) >= apicurioBytes && binary.BigEndian.Uint64(p[1:]) > 0:
			return frame{framing: apicurio, payload: p[apicurioBytes:]}
		}
	case len(p) >= glueBytes && p[0] == 3 && (p[1] == 0 || p[1] == 5):
		return frame{framing: glue, payload: p[glueBytes:], compressed: p[1] == 5}
	case len(p) >= singleObjectBytes && p[0] == 0xc3 && p[1] == 1:
		return frame{framing: singleObject, payload: p[singleObjectBytes:], fingerprint: binary.LittleEndian.Uint64(p[2:])}
	}
	return frame{framing: bare, payload: p}
}

// decodeWith undoes the frame's compression, and decodes it.
func (f frame) decodeWith(s schema) Field {
	if f.compressed {
		var err error
		if f.payload, err = inflate(f.payload); err != nil {
			return Field{Err: fmt.Errorf("it does not decompress: %w", err)}
		}
	}
	return s.decode(f)
}

func inflate(compressed []byte) ([]byte, error) {
	const maxBytes = 16_000_000
	reader, err := zlib.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(reader, maxBytes+1))
	if len(plain) > maxBytes {
		return nil, errors.New("it is over the limit of 16 MB")
	}
	return plain, err
}
