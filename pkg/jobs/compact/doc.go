// Package compact keeps the latest record of each key, with the result that
// Kafka's cleaner would have.
//
// A [Plan] says which offsets of each log may be cleaned and whether they are
// due; that takes no scan. Cleaning a log then has two phases, each spread over
// all workers in chunks of half a megabyte:
//
//  1. Marking checks every CRC, finds each dirty key's last record, and leaves
//     a bit for every record that survives. Keys that do not fit in memory go to
//     a scratch file or, without room there, take further readings of the log.
//  2. Rewriting builds one segment for each group of old ones, oldest first.
//     Chunks without a survivor are not read, batches that lose all or nothing
//     are not decoded, and a segment that would not change stays as it is.
//
// So a command is one pass of Kafka's cleaner with a map that never fills up. It
// cannot drop a tombstone or marker on which it has itself put a delete horizon.
//
// Batches in the formats v0 and v1 keep their format, as under Kafka 3.9.
package compact
