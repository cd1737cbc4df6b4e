// Package repository keeps snapshots of topics, in a directory or a bucket. docs/backup-format.md has the format.
//
//	kdir-repository-2             empty; names the format
//	snapshots/ID.CRC.json.gz      one snapshot
//	index/RUN.N.pages, and .copy  pages that list extents, twice
//	data/RUN.N.log, .log.age      extents: batches of one topic
//	erased/RANK.CRC.json.gz       the offsets that erases have taken out
//	runs/RUN.EVENT                empty; tells a prune which runs are at work
//
// A file is written once, whole, under a name that only its run can choose. So runs need no lock, and no right
// to delete. A run writes its data, then its pages, then its snapshot: a crash leaves only files that
// nothing refers to. A prune deletes in the opposite order. An erase writes as a run, and then deletes as a prune.
package repository
