// Package payload is the text form of a record: a line of JSON, or the cells of a table. It decodes keys and values by their schemas.
//
// In JSON each record is one line:
//
//	{"topic":"t","partition":0,"offset":7,"timestamp":1700000000000,
//	 "key":"k","value":null,"headers":[{"key":"h","value":"v"}]}
//
// null is a null key or value, which differs from "". Under the Text encoding,
// bytes that are not UTF-8 go in key_base64 or value_base64 in place of key or
// value, in headers too. Under Base64 every key and value is base64, except for
// the keys of headers. Nothing is lost either way.
//
// A decoded key or value is any JSON, along with key_schema_id or value_schema_id. One that
// could not be decoded stays raw, along with key_error or value_error. Base64 is never decoded.
//
// These members tell a copy what the rest of the line does not:
//
//	"encoding":"base64"   on every line under Base64
//	"encoding":"text"     on a line under Text that could be mistaken for base64
//	"value_decoded":true  the value shown is not the record's bytes; likewise key_decoded
//	"aborted":true        the record's transaction was aborted
//	"undecided":true      its transaction is open, or the outcome cannot be read
package payload
