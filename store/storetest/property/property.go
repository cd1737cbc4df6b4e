// Package property runs property tests from a fixed seed, so that a commit passes or fails alike on every run.
// For a longer search from random seeds, give go test -rapid.seed=0 -rapid.checks=1000.
package property

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// This runs before the command line is parsed, so the command line wins.
func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

// Check fails the test if the property fails on a drawn input.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	rapid.Check(t, holds)
}
