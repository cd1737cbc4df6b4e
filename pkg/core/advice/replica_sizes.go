package advice

import (
	"fmt"
	"strings"

	"kdir/pkg/base/units"
	"kdir/pkg/core/view"
)

// ReplicaSizes says in one line what each replica of a partition holds.
func ReplicaSizes(replicas []view.ReplicaSize) string {
	sizes := make([]string, len(replicas))
	for i, r := range replicas {
		sizes[i] = fmt.Sprintf("%s on broker %d", r.SizeBytes.Text(units.FormatSize), r.Broker)
		if r.Oversized {
			sizes[i] += " (much more than the rest)"
		} else if !r.InSync {
			sizes[i] += " (out of sync)"
		}
	}
	return strings.Join(sizes, ", ")
}
