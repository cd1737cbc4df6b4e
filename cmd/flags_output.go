package cmd

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/store"
)

// A flag that names a file to write is one slip away from naming a file of the broker.

// checkOutput refuses a file that a broker or kdir reads as its data or its settings.
func checkOutput(flag, path string) error {
	if path == "" || path == standardStream {
		return nil
	}
	if partition := filepath.Dir(path); store.LogDirAround(partition) != "" {
		return failure.Invalid(
			"%s: %s is among the files of a partition, where it can keep the broker from starting; choose another place",
			flag,
			path,
		)
	}
	hasSuffix := func(suffix string) bool { return strings.HasSuffix(path, suffix) }
	if slices.ContainsFunc([]string{".properties", ".toml", "checkpoint"}, hasSuffix) {
		return failure.Invalid(
			"%s names the file to write, and %s has the name of a settings file or a checkpoint; choose another",
			flag,
			path,
		)
	}
	return nil
}

// checkReplaceable is checkOutput for a file that is overwritten. One that exists must be empty, or have the mark near its start.
func checkReplaceable(flag, path, mark string) error {
	if err := checkOutput(flag, path); err != nil || path == standardStream {
		return err
	}
	if head := headOf(path); head != "" && !strings.Contains(head, mark) {
		return failure.Invalid("%s would replace %s, which holds something else; choose another name, or remove the file",
			flag, path)
	}
	return nil
}

// headOf returns the start of a regular file, or "". A stream has nothing to lose.
func headOf(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || path == "/dev/stdout" {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 512)) // the write reports a file that fails
	return string(head)
}

var errDryRunSavesNothing = errors.New(
	"nothing was saved, because KDIR_DRY_RUN or a settings file sets dry-run: pass --dry-run=false to save, or --dry-run to only look",
)

// checkSaves keeps a dry-run that was set as a guard from passing for a saved copy.
func (a *app) checkSaves() error {
	if a.dryRun && !a.typed["dry-run"] {
		return errDryRunSavesNothing
	}
	return nil
}
