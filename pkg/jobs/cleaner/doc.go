// Package cleaner has the cleaners of a running cluster compact now. Kafka has no request for that, so a run
//
//  1. reads the end of each replica, to find what its cleaner may clean and a record there that must go;
//  2. to roll, lowers max.compaction.lag.ms for a moment and appends an abort marker, as only an append rolls a segment;
//  3. sets min.cleanable.dirty.ratio to 0, which makes any dirty log due;
//  4. fetches those records from each replica until they are gone;
//  5. puts the configs back.
//
// Neither setting lets the cleaner remove a record that the topic's policy keeps. Left behind, each only makes it
// work more often. segment.ms would roll too, but then nothing would merge the small segments.
//
// Each setting is in the cluster's [journal] before it is changed, in notes of the format kdir-compact/1:
//
//	{"run":ID}                 the run at work; ids sort by the time at which the run began
//	{"run":ID,"setting":{...}} a [Setting] of that run
//	{"run":ID,"barrier":N}     a broker that shows it has applied every change before it
package cleaner
