package repair

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store"
)

// copies is what this node's metadata says of a partition's other replicas.
type copies struct {
	sole bool
	// leads is set if this node is the leader.
	leads bool
	// inSync are the other nodes that may lead without loss.
	inSync []int32
	asOf   string
	// unknown, if set, says why the other replicas are unknown.
	unknown error
}

func copiesOf(node *store.Node, tp store.TopicPartition) copies {
	metadata, err := node.Metadata()
	if err != nil {
		return copies{unknown: err}
	}
	self, err := node.Identity()
	if err != nil {
		return copies{unknown: err}
	}
	partition := metadata.Partition(tp)
	if partition == nil {
		return copies{sole: node.Standalone(), unknown: errors.New("the partition is not in this node's metadata")}
	}
	others := slices.DeleteFunc(slices.Concat(partition.ISR, partition.ELR), func(id int32) bool { return id == self.NodeID })
	slices.Sort(others)
	return copies{
		sole:   slices.Equal(partition.Replicas, []int32{self.NodeID}),
		leads:  partition.Leader == self.NodeID,
		inSync: slices.Compact(others),
		asOf:   units.FormatTimestamp(int64(metadata.Time)),
	}
}

func (c copies) refillAdvice() string {
	switch {
	case c.sole:
		return "This is the only copy, so nothing will refill it; without --truncate only the damage goes."
	case len(c.inSync) == 0:
		return "A leader refills them only if another replica has them and leads before this node starts."
	}
	return fmt.Sprintf("As of %s, %s had them too: make sure that one leads before this node starts. "+
		"It refills them if its own copy is sound, which only --bootstrap-server can check.", c.asOf, nodeList("node", c.inSync))
}

func nodeList(noun string, ids []int32) string {
	return ui.Plural(len(ids), noun) + " " + strings.Join(ui.Ints(ids), ", ")
}
