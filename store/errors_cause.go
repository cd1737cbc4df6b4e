package store

import "fmt"

// Cause tells apart the errors that the user can do something about. The
// caller adds the next step, since only it knows its flags and commands.
type Cause int

// The causes.
const (
	NoDirGiven           Cause = iota + 1 // the options name neither a directory nor a server.properties
	DirsUnclear                           // server.properties does not say clearly where the log dirs are
	DirsNotGiven                          // the node has more log dirs than were opened
	MetadataNotGiven                      // the metadata log is in none of the dirs that were opened
	PropertiesNotGiven                    // the node's own server.properties is needed
	CannotFormat                          // the dirs are empty, and Format makes only a node of one dir
	DirLocked                             // another process holds a log dir's lock
	DirsInconsistent                      // a meta.properties is bad, or the dirs contradict each other
	StaleLogStart                         // a checkpoint still lists a partition that has left its dir
	MoveInterrupted                       // a move between log dirs is not finished
	DamageBlocksRecovery                  // recovery would drop the records after a damaged batch
	CutBytesNotSaved                      // a repair could not save the bytes that it would cut
	MetadataShared                        // the metadata belongs to ZooKeeper, or to more nodes than this one
	MetadataTooNew                        // metadata.version is newer than this code
	MetadataDiskFull                      // the disk has no room for a metadata record
	BackupDamaged                         // a backup is not as it was written
)

// CauseError is an error with its Cause.
type CauseError struct {
	Cause Cause
	err   error
}

func (e *CauseError) Error() string { return e.err.Error() }
func (e *CauseError) Unwrap() error { return e.err }

func (c Cause) errorf(format string, args ...any) error {
	return &CauseError{c, fmt.Errorf(format, args...)}
}
