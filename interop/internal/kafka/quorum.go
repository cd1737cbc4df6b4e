package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// Quorum says how the nodes know their controllers.
type Quorum string

// The kinds of quorum, by the setting that lists the controllers.
const (
	Static  Quorum = "controller.quorum.voters"
	Dynamic Quorum = "controller.quorum.bootstrap.servers"
)

// FormatSplit makes dedicated controllers, with ids from 101, and brokers that are
// nothing else. All get the shared props, and only the brokers get props. It starts none.
func FormatSplit(t testing.TB, v Version, quorum Quorum, controllers, brokers int, shared []string, props ...string) *Cluster {
	t.Helper()
	nodes := make([]*Node, brokers)
	for i := range nodes {
		own := []string{"process.roles=broker", fmt.Sprint("node.id=", i+1), "listeners=PLAINTEXT://" + address(FreePort(t))}
		nodes[i] = newNode(t, v, writeFile(t, own, listenerProperties, brokerProperties(brokers), shared, props))
	}
	c := newCluster(t, nodes)
	var made []*Node
	var initial []string
	for id := 101; id <= 100+controllers; id++ {
		made = append(made, c.NewController(id, shared...))
		initial = append(initial, fmt.Sprintf("%d@%s:%s", id, made[len(made)-1].Addr, newClusterID()))
	}
	c.UseControllers(quorum, made...)
	id := newClusterID()
	for _, n := range c.All() {
		if quorum == Dynamic && slices.Contains(made, n) {
			n.Format("--cluster-id", id, "--initial-controllers", strings.Join(initial, ","))
		} else {
			n.Format("--cluster-id", id)
		}
	}
	return c
}

var listenerProperties = []string{
	"controller.listener.names=CONTROLLER",
	"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
}

// NewController writes the server.properties of a controller at a new address. Its dir, "data", does not exist.
func (c *Cluster) NewController(id int, props ...string) *Node {
	c.t.Helper()
	own := []string{
		"process.roles=controller",
		fmt.Sprint("node.id=", id),
		"listeners=CONTROLLER://" + address(FreePort(c.t)),
		"log.dirs=data",
	}
	return newNode(c.t, c.Nodes[0].Version, writeFile(c.t, own, listenerProperties, props))
}

// UseControllers makes them the cluster's only controllers, and names them in every node's server.properties.
func (c *Cluster) UseControllers(quorum Quorum, controllers ...*Node) {
	c.t.Helper()
	c.Controller, c.Controllers = nil, controllers
	list := c.Voters()
	if quorum == Dynamic {
		var addresses []string
		for _, n := range controllers {
			addresses = append(addresses, n.Addr)
		}
		list = strings.Join(addresses, ",")
	}
	for _, n := range c.All() {
		n.Unset(string(Static), string(Dynamic))
		n.Set(string(quorum) + "=" + list)
	}
}

// Voters lists the Controllers as ID@HOST:PORT.
func (c *Cluster) Voters() string {
	var voters []string
	for _, n := range c.Controllers {
		voters = append(voters, n.Property("node.id")+"@"+n.Addr)
	}
	return strings.Join(voters, ",")
}

// AddZooKeeperBroker gives a running cluster of StartWithZooKeeper one more broker.
func (c *Cluster) AddZooKeeperBroker() {
	c.t.Helper()
	own := []string{fmt.Sprint("broker.id=", len(c.Nodes)+1), "listeners=PLAINTEXT://" + address(FreePort(c.t))}
	n := newNode(c.t, V3, writeFile(c.t, []string{c.Nodes[0].text()}, own))
	c.Nodes = append(c.Nodes, n)
	n.Start()
}

// LeaveZooKeeper gives a stopped broker the settings of a KRaft one, and leaves its dirs as they are.
func (n *Node) LeaveZooKeeper() {
	n.t.Helper()
	id := n.Property("broker.id")
	n.Unset("broker.id", "zookeeper.connect", "zookeeper.session.timeout.ms")
	n.Set(append([]string{"process.roles=broker", "node.id=" + id}, listenerProperties...)...)
}

// MetadataLog returns the path of the node's __cluster_metadata-0.
func (n *Node) MetadataLog() string { return n.metadataLog() }
