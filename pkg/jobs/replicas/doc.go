// Package replicas compares the copies of each partition, and tells from a
// cluster's metadata which failures its topics survive.
//
// Replicas roll, compact and delete on their own schedules, so their files say
// nothing. A comparison takes the copy that the others would follow, and walks
// each other copy in step with it, offset by offset, over the range that both retain.
// A copy is read from its files or fetched from its broker. Where it is only a
// digest, hashes of ranges of offsets take the place of the records.
package replicas
