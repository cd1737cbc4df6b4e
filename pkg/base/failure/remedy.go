package failure

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"kdir/store"
	"kdir/store/record"
	"kdir/store/repository"
)

// This file adds the next step to an error from store, which names no flag
// or command. Wherever an error becomes text for the user, call Text.

const useTheCluster = "go through the running cluster with --bootstrap-server"

var byCause = map[store.Cause]string{
	store.NoDirGiven:           "pass --log-dir DIR or --server-properties FILE",
	store.DirsUnclear:          "pass the directory that the broker uses with --log-dir",
	store.DirsNotGiven:         "pass --server-properties, or every dir with --log-dir",
	store.MetadataNotGiven:     "add its directory with --log-dir, or pass --server-properties",
	store.PropertiesNotGiven:   "pass this node's file with --server-properties",
	store.CannotFormat:         "format it with kafka-storage, or let kdir make a new node by passing one --log-dir and no --server-properties; --override may set all but its roles, its id (1), its dirs and other voters",
	store.DirLocked:            "stop it first, or use --dry-run",
	store.DirsInconsistent:     "run kdir log-dirs check",
	store.StaleLogStart:        "run kdir log-dirs repair first",
	store.MoveInterrupted:      "finish it with kdir log-dirs move, or start the broker",
	store.DamageBlocksRecovery: "run kdir segments repair first",
	store.CutBytesNotSaved:     "--backup-dir puts them on another volume",
	store.MetadataShared:       useTheCluster + "; or, to trim this node by another policy, give kdir retention run --config KEY=VALUE, or set policies in kdir.toml",
	store.BackupDamaged:        "use another copy of the backup",
	store.MetadataTooNew:       "use a newer kdir, or " + useTheCluster,
	store.MetadataDiskFull:     "free some space first, as with kdir retention run --until-free",
}

// Text returns the message of err, and then each of its Steps. After a message
// of several lines, each step has a line of its own.
func Text(err error) string {
	message, separator := err.Error(), "; "
	if errors.Is(err, context.Canceled) {
		message = strings.ReplaceAll(message, context.Canceled.Error(), "interrupted")
	}
	if strings.Contains(message, "\n") {
		separator = "\n"
	}
	return strings.Join(append([]string{message}, Steps(err)...), separator)
}

// Steps returns what the user can do about err and the errors that it wraps, each step once.
func Steps(err error) (steps []string) {
	add := func(more ...string) {
		for _, step := range more {
			if step != "" && !slices.Contains(steps, step) {
				steps = append(steps, step)
			}
		}
	}
	switch wrapper := err.(type) { //nolint:errorlint // this walks the tree itself
	case interface{ Unwrap() error }:
		add(Steps(wrapper.Unwrap())...)
	case interface{ Unwrap() []error }:
		for _, part := range wrapper.Unwrap() {
			add(Steps(part)...)
		}
	}
	add(stepFor(err))
	return steps
}

func stepFor(err error) string {
	switch {
	case errors.Is(err, repository.ErrNeedsIdentity):
		return "pass the secret key's file with --identity"
	case errors.Is(err, repository.ErrNeedsRecipient):
		return "pass --recipient, or use another place"
	}
	switch err := err.(type) { //nolint:errorlint // Steps unwraps
	case *store.CauseError:
		return byCause[err.Cause]
	case *repository.DamageError:
		return "kdir backups verify names the snapshots that are whole"
	case *store.NotLocalError:
		return "add its log dir with --log-dir"
	case *store.DamageError:
		if name := filepath.Base(err.Path); store.IsTextFile(name) || filepath.Ext(name) == string(store.MetadataSnapshot) {
			return "run kdir log-dirs repair"
		}
		return stepFor(&err.CorruptError)
	case *record.CorruptError:
		if err.Damage == record.OverLimit && err.Decompressed {
			return "if the batch is not damaged, raise --max-decompressed-bytes"
		} else if err.Damage == record.OverLimit {
			return "if the batch is not damaged, raise --max-batch-bytes"
		}
	}
	return ""
}
