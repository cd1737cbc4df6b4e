package records

import (
	"kdir/store"
	"kdir/store/record"
)

// JSONLiner returns a function that appends a record of the partition as the line that JSON prints under Text.
func JSONLiner(tp store.TopicPartition) func(out []byte, r *record.Record) []byte {
	format := jsonOutput{encoding: Text}.formatter(tp)
	return func(out []byte, r *record.Record) []byte { return format(out, nil, r) }
}
