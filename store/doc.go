// Package store is kdir's one way to a Kafka node's files. It never prints and knows no policy.
//
// # Reading
//
// [Open] returns a [Node]. It has [Dir]s, which have [Partition]s; a
// partition's [Log] is a listing of its [Segment]s and other [File]s. Reading
// takes no lock, writes nothing, and shows each log as the broker's loader
// would leave it: an unfinished swap counts as done, and the torn last batch
// of a killed or running node as absent. Damage fails only the call that needs
// the damaged file, with a [DamageError].
//
// # Writing
//
// [Lock] returns a [Writer], which holds the broker's locks from scan to
// finish. [Writer.Edit] returns an [Editor] for one log. Every step of an edit
// leaves a state that the broker's loader can finish, and the comments on the steps say how.
//
// # Files
//
// A file's name starts with its subject:
//
//	cluster, node*, dir*   find and list the log dirs; identity and checkpoints
//	partition*, log*       one partition: its listing, offsets, batches and transactions
//	segment*, file*        one segment or file; the segment writer and the verified copy
//	metadata*              replay the KRaft log, append to it, and start it anew
//	writer*, owner*        the locks, and the owner and mode of new files
//	edit*, append*, move*  change a log, add records to it, move it to another dir
//	salvage*, repair*      read past damage, and fix it
//	startup*               find and fix what keeps a broker from starting
//	backupdir*             segments that are saved before they are removed
//	repository*, restore*  snapshots of topics, and bringing either kind of copy back
//	disk, names, errors*   what all of these share
package store
