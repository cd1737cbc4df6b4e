package kafka

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Cluster is several brokers. Nodes[i] has the node id i+1, and can be stopped,
// killed and started by itself.
type Cluster struct {
	Clients
	Nodes []*Node
	// Controller keeps the metadata: a dedicated controller or a ZooKeeper server.
	// It is nil where the nodes are combined.
	Controller *Node
	// Controllers take its place where there are several, or where they replace lost ones.
	Controllers []*Node
}

// StartCluster formats a cluster and starts it.
func StartCluster(t testing.TB, v Version, size int, props ...string) *Cluster {
	t.Helper()
	c := FormatCluster(t, v, size, props...)
	c.Start()
	return c
}

// FormatCluster is StartCluster for a caller that changes the nodes' settings before it starts them.
func FormatCluster(t testing.TB, v Version, size int, props ...string) *Cluster {
	t.Helper()
	// With Kafka's 2 seconds, a busy machine makes the controllers depose a healthy leader.
	return formatCluster(t, v, size, append([]string{"controller.quorum.fetch.timeout.ms=20000"}, props...)...)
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
	if c.Controller != nil && !c.Controller.Running() {
		c.Controller.Start()
	}
	together := slices.Concat(c.Controllers, c.Nodes)
	for _, n := range together {
		if !n.Running() {
			n.launch(overrides)
		}
	}
	for _, n := range together {
		must(c.t, n.awaitStart())
	}
}

// StartNodes starts some of the nodes together.
func (c *Cluster) StartNodes(nodes ...*Node) {
	c.t.Helper()
	for _, n := range nodes {
		n.launch(nil)
	}
	for _, n := range nodes {
		must(c.t, n.awaitStart())
	}
}

// Stop stops the running brokers in order, and then the Controller. It is not for
// several combined nodes, whose last would wait for a quorum that has gone.
func (c *Cluster) Stop() {
	c.t.Helper()
	for _, n := range c.All() {
		if n.Running() {
			n.Stop()
		}
	}
}

// Kill ends every node with SIGKILL.
func (c *Cluster) Kill() {
	for _, n := range c.All() {
		n.Kill()
	}
}

// All returns the brokers, and then the Controller or the Controllers.
func (c *Cluster) All() []*Node {
	if c.Controller == nil {
		return slices.Concat(c.Nodes, c.Controllers)
	}
	return append(slices.Clone(c.Nodes), c.Controller)
}

// Lend makes the cluster fail a subtest in place of its own test, until that
// subtest ends. What the subtest starts ends with it.
func (c *Cluster) Lend(t testing.TB) {
	all := []*Clients{&c.Clients}
	for _, n := range c.All() {
		all = append(all, &n.Clients)
	}
	for _, clients := range all {
		before := *clients
		clients.t, clients.admin = t, nil
		t.Cleanup(func() { *clients = before })
	}
}

// Save copies a stopped cluster's files, and returns a function that puts them back.
func (c *Cluster) Save() (restore func()) {
	c.t.Helper()
	saved := map[*Node]string{}
	for _, n := range c.All() {
		saved[n] = filepath.Join(c.t.TempDir(), "saved")
		Run(c.t, command(c.t, "cp", "-a", n.Dir, saved[n])).OK()
	}
	return func() {
		c.t.Helper()
		for n, dir := range saved {
			must(c.t, os.RemoveAll(n.Dir))
			Run(c.t, command(c.t, "cp", "-a", dir, n.Dir)).OK()
			n.unclean = n.lacksCleanStop()
		}
	}
}
