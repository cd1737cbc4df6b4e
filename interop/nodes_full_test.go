//go:build interop && full

package interop

import (
	"maps"
	"slices"
	"testing"
)

// Alone, no command can hide or repair what another did. A command that must
// change nothing is left to TestNodeTableInSequence, which compares the files.
func TestNodeTableOneAtATime(t *testing.T) {
	t.Parallel()
	eachNodeKind(t, func(saved *site) {
		saved.Stop()
		restore := saved.Save()
		for _, w := range writings {
			if saved.kind.onBroker.cell(w).unchanged {
				continue
			}
			saved.t.Run(w.name(), func(t *testing.T) {
				s, want := *saved, saved.want
				s.t = t
				s.want = served{
					maps.Clone(want.records),
					maps.Clone(want.partitions),
					maps.Clone(want.maxBytes),
					want.committed,
					slices.Clone(want.groups),
				}
				s.Lend(t)
				restore()
				s.try(w, s.broker, s.kind.onBroker)
				s.verifyServed()
			})
		}
	})
}
