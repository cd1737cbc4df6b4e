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
// leaves a state that the broker's loader can finish, and the comments beside
// the steps say how.
package store
