// Package kraft decodes, encodes and replays the records of Kafka's metadata
// log. It works on bytes and opens no file.
//
// A data record has no key. Its value is
//
//	frame version (1) | record type | record version | fields | tagged fields
//
// where the first three are unsigned varints. Numbers are big-endian. A string
// or array starts with an unsigned varint of its length plus one, 0 being null.
// Every struct ends with a count of tagged fields and that many (tag, size,
// bytes) items in rising order; a field at its default is left out.
//
// A control record's key is an int16 version and an int16 type. Its value is
// fields alone, of which the first is an int16 version.
package kraft
