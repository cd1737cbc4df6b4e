package store

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"kdir/store/record"
)

var (
	// ErrInUse means that a broker, a controller or another kdir is using a directory.
	ErrInUse = errors.New("the directory is in use")
	// ErrNotFormatted means that a log dir is missing or empty.
	ErrNotFormatted = errors.New("no Kafka data there")
	// ErrZooKeeper means that a node keeps its metadata in ZooKeeper.
	ErrZooKeeper = errors.New("this is a ZooKeeper-era directory, so topic configs and replica assignments are not on disk")
	// errNoMetadata means that the KRaft metadata log is in none of the directories given.
	errNoMetadata = MetadataNotGiven.errorf("the metadata log (__cluster_metadata-0) is in none of the directories given")
)

// DamageError reports bad bytes in a file, as opposed to a failure to read them.
type DamageError struct {
	Path string
	record.CorruptError
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at position %d: %s", e.Path, e.Position, e.Detail)
}

// IsDamage reports whether err is a DamageError.
func IsDamage(err error) bool {
	_, is := errors.AsType[*DamageError](err)
	return is
}

// IsMetadataAbsent reports whether err means that the metadata is not in the dirs given, as opposed to damaged.
func IsMetadataAbsent(err error) bool {
	return errors.Is(err, ErrZooKeeper) || errors.Is(err, errNoMetadata) || errors.Is(err, errMigrating)
}

// IsTextFile reports whether a name is that of one of the small files that a broker, or an erase, keeps next to the segments.
func IsTextFile(name string) bool {
	return slices.Contains([]string{metaPropertiesName, partitionMetadataName, leaderEpochsName, quorumStateName}, name) ||
		name == erasedName || slices.Contains(allCheckpoints, Checkpoint(name))
}

// InFile gives an error about bad bytes the path of their file. Other errors pass unchanged.
func InFile(path string, err error) error {
	if corrupt, ok := errors.AsType[*record.CorruptError](err); ok {
		return &DamageError{Path: path, CorruptError: *corrupt}
	}
	return err
}

func damaged(path string, at record.Position, damage record.Damage, format string, args ...any) *DamageError {
	return &DamageError{path, record.CorruptError{Position: at, Damage: damage, Detail: fmt.Sprintf(format, args...)}}
}

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
