package kafka

import (
	"fmt"
	"strings"
	"testing"
)

// Cluster is several combined nodes. Nodes[i] has the node id i+1, and can be
// stopped, killed and started by itself.
type Cluster struct {
	Clients
	Nodes []*Node
}

// StartCluster formats a cluster and starts it.
func StartCluster(t testing.TB, v Version, size int, props ...string) *Cluster {
	t.Helper()
	c := formatCluster(t, v, size, props...)
	c.Start()
	return c
}

// formatCluster makes size nodes with a static quorum, and does not start them.
func formatCluster(t testing.TB, v Version, size int, props ...string) *Cluster {
	t.Helper()
	controllers, voters := make([]int, size), make([]string, size)
	for i := range size {
		controllers[i] = FreePort(t)
		voters[i] = fmt.Sprint(i+1, "@", address(controllers[i]))
	}
	props = append([]string{"controller.quorum.voters=" + strings.Join(voters, ",")}, props...)
	id, nodes := newClusterID(), make([]*Node, size)
	for i := range size {
		nodes[i] = newNode(t, v, writeProperties(t, i+1, size, controllers[i], props))
		nodes[i].Format("--cluster-id", id)
	}
	return newCluster(t, nodes)
}

// OpenCluster is Open for the nodes of one cluster, in the order of their ids.
func OpenCluster(t testing.TB, v Version, dirs ...string) *Cluster {
	t.Helper()
	moves, nodes := portMoves{}, make([]*Node, len(dirs))
	for i, dir := range dirs {
		nodes[i] = open(t, v, dir, moves, nil)
	}
	for _, n := range nodes { // only now are the later nodes' ports known
		moves.inMetadata(t, n.metadataLog())
	}
	return newCluster(t, nodes)
}

func newCluster(t testing.TB, nodes []*Node) *Cluster {
	addrs := make([]string, len(nodes))
	for i, n := range nodes {
		addrs[i] = n.Addr
	}
	return &Cluster{Clients: Clients{t: t, Addr: strings.Join(addrs, ",")}, Nodes: nodes}
}

// Start starts every node that is not running, together, since none can finish
// starting without a quorum.
func (c *Cluster) Start(overrides ...string) {
	c.t.Helper()
	for _, n := range c.Nodes {
		if !n.Running() {
			n.launch(overrides)
		}
	}
	for _, n := range c.Nodes {
		must(c.t, n.awaitStart())
	}
}

// Kill ends every node with SIGKILL. A whole cluster has no quick clean stop:
// the last nodes wait for a quorum that has gone.
func (c *Cluster) Kill() {
	for _, n := range c.Nodes {
		n.Kill()
	}
}
