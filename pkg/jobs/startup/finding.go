// Package startup says whether a broker will start on a node's files, and fixes
// what the files themselves can decide.
//
// [Check] walks the node as the broker's loader does, but goes on after each
// fault. A finding that can be repaired carries its fix, so [NewPlan] is a check
// whose fixes have been put in order.
package startup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/store"
)

// Effect is what a fault does to the next start.
type Effect string

// The effects, worst first.
const (
	BlocksStart  Effect = "blocks_start"
	FailsDir     Effect = "fails_dir"     // the broker starts without one of its log dirs
	LosesRecords Effect = "loses_records" // it starts, and serves other records than it should
	Warning      Effect = "warning"
)

var effects = []Effect{BlocksStart, FailsDir, LosesRecords, Warning}

// Kind names a fault for scripts.
type Kind string

// The kinds.
const (
	Unreadable           Kind = "unreadable"
	ForeignDirectory     Kind = "foreign_directory"
	MisnamedFile         Kind = "misnamed_file"
	NoAccess             Kind = "no_access"
	NoSpace              Kind = "no_space"
	NoRoomToCatchUp      Kind = "no_room_to_catch_up"
	MissingIdentity      Kind = "missing_meta_properties"
	MalformedIdentity    Kind = "malformed_meta_properties"
	WrongNodeID          Kind = "wrong_node_id"
	WrongClusterID       Kind = "wrong_cluster_id"
	WrongDirectoryID     Kind = "wrong_directory_id"
	MalformedCheckpoint  Kind = "malformed_checkpoint"
	LogStartPastEnd      Kind = "log_start_past_end"
	LogStartLeftBehind   Kind = "log_start_left_behind"
	MissingTopicID       Kind = "missing_topic_id"
	MalformedTopicID     Kind = "malformed_topic_id"
	Stray                Kind = "stray"
	DuplicatePartition   Kind = "duplicate_partition"
	MissingPartition     Kind = "missing_partition"
	UnfinishedMove       Kind = "unfinished_move"
	UnfinishedRestore    Kind = "unfinished_restore"
	UnfinishedSwap       Kind = "unfinished_swap"
	MissingIndex         Kind = "missing_index"
	BadTimeIndex         Kind = "bad_time_index"
	EpochAhead           Kind = "epoch_ahead"
	DamagedLog           Kind = "damaged_log"
	FalseCleanStop       Kind = "false_clean_stop"
	MissingMetadata      Kind = "missing_metadata"
	MisplacedMetadata    Kind = "misplaced_metadata"
	DamagedMetadata      Kind = "damaged_metadata"
	DamagedSnapshot      Kind = "damaged_snapshot"
	InvalidSetting       Kind = "invalid_setting"
	IgnoredSetting       Kind = "ignored_setting"
	OfflineDir           Kind = "offline_dir"
	ShortLeader          Kind = "short_leader"
	MalformedQuorumState Kind = "malformed_quorum_state"
)

// Finding is one fault.
type Finding struct {
	Kind   Kind   `json:"kind"`
	Effect Effect `json:"effect"`
	Path   string `json:"path"`
	Detail string `json:"detail"`
	// Advice says what repair will do or, where it cannot, what the operator should.
	Advice  string `json:"advice"`
	Command string `json:"command,omitempty"`
	// Repairable is set if log-dirs repair fixes it with no further flag.
	Repairable bool `json:"repairable"`
	*Steps

	dir *store.Dir
	// fatalDir says that it blocks the start only because of which dirs fail.
	fatalDir bool
	// in is the partition directory whose removal would end the fault too.
	in *store.Partition
	// deletable lets --delete-stray name that directory. Only Command advises it.
	deletable bool
	// rival is the other copy of a duplicate, which --delete-stray may name instead.
	rival *store.Partition
	fix   *fix
}

// fix is one change that repair can make.
type fix struct {
	stage  stage
	action string // for the audit log
	does   string // in the imperative
	loss   change.Loss
	run    func(context.Context, *store.Writer) error
}

// stage orders the fixes: each may rely on those of earlier stages.
type stage int

const (
	grantAccess stage = iota
	tidyNames
	restoreIdentity
	restoreLogStarts
	restoreCheckpoints
	removeCopies
	restorePartitionFiles
	setMarkers
	settleLogs
	recoverLogs
	appendMetadata // last, as it lists the node again
)

// quick adapts a fix that is too short to be interrupted.
func quick(run func(*store.Writer) error) func(context.Context, *store.Writer) error {
	return func(_ context.Context, w *store.Writer) error { return run(w) }
}

// describe returns what is wrong without the path, which a finding shows by itself.
func describe(err error) string {
	if damage, ok := errors.AsType[*store.DamageError](err); ok {
		return damage.Detail
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Sprintf("cannot %s it: %v", failed.Op, failed.Err)
	}
	return failure.Text(err)
}

func isIOError(err error) bool { return errors.As(err, new(*fs.PathError)) }
