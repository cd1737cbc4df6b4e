// Package coordinator reads the records that Kafka's group and transaction
// coordinators keep in their internal topics, and writes commits.
// It works on bytes and opens no file.
//
// A key starts with an int16 that says what kind of record it is, and a value
// with an int16 version. A null value deletes its key. In __consumer_offsets
// every key goes on with a group id:
//
//	0, 1      a commit: then topic, partition i32
//	2         a classic group
//	3-8, 16   parts of a consumer-protocol group
//	10-15     parts of a share group
//	17-23     parts of a streams group
//
// In __transaction_state the only kind is 0, with a transactional id.
//
// In __share_group_state, 0 is a snapshot and 1 an update, each with a group id,
// a topic id and a partition.
package coordinator
