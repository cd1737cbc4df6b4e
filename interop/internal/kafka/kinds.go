package kafka

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/magiconair/properties"
)

const (
	zooKeeperTool = "zookeeper-server-start"
	controllerID  = 100
)

// LongSession keeps a busy machine from fencing a broker. It is for nodes that
// stop cleanly: a killed one cannot register again until its session has run out.
const LongSession = "broker.session.timeout.ms=60000"

// Alone returns a combined node as the cluster that it is.
func (n *Node) Alone() *Cluster { return newCluster(n.t, []*Node{n}) }

// StartDedicated starts one dedicated controller, and brokers that are nothing
// else. Only the brokers get props.
func StartDedicated(t testing.TB, v Version, brokers int, props ...string) *Cluster {
	t.Helper()
	id := newClusterID()
	controller := formatController(t, v, id)
	nodes := make([]*Node, brokers)
	for i := range nodes {
		own := []string{"process.roles=broker", fmt.Sprint("node.id=", i+1), "listeners=PLAINTEXT://" + address(FreePort(t))}
		nodes[i] = newNode(t, v, writeFile(t, own, quorumProperties(controller.Addr), brokerProperties(brokers), props))
		nodes[i].Format("--cluster-id", id)
	}
	c := newCluster(t, nodes)
	c.Controller = controller
	c.Start()
	return c
}

func formatController(t testing.TB, v Version, clusterID string, props ...string) *Node {
	t.Helper()
	addr := address(FreePort(t))
	own := []string{
		"process.roles=controller",
		fmt.Sprint("node.id=", controllerID),
		"listeners=CONTROLLER://" + addr,
		"log.dirs=data",
		LongSession,
	}
	n := newNode(t, v, writeFile(t, own, quorumProperties(addr), props))
	n.Format("--cluster-id=" + clusterID) // one that ZooKeeper made can start with a "-"
	return n
}

func quorumProperties(controller string) []string {
	return []string{
		fmt.Sprintf("controller.quorum.voters=%d@%s", controllerID, controller),
		"controller.listener.names=CONTROLLER",
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
	}
}

// StartWithZooKeeper starts a ZooKeeper server and one 3.9 broker that uses it.
func StartWithZooKeeper(t testing.TB, props ...string) *Cluster {
	t.Helper()
	return StartSeveralWithZooKeeper(t, 1, props...)
}

// StartSeveralWithZooKeeper is StartWithZooKeeper for any number of brokers.
func StartSeveralWithZooKeeper(t testing.TB, brokers int, props ...string) *Cluster {
	t.Helper()
	port := FreePort(t)
	file := writeFile(t, []string{
		"dataDir=./data", fmt.Sprint("clientPort=", port), "clientPortAddress=" + loopback,
		"admin.enableServer=false", "maxSessionTimeout=120000", "preAllocSize=64",
	})
	nodes := make([]*Node, brokers)
	for i := range nodes {
		own := []string{
			fmt.Sprint("broker.id=", i+1), "listeners=PLAINTEXT://" + address(FreePort(t)),
			"zookeeper.connect=" + address(port), "zookeeper.session.timeout.ms=120000",
		}
		nodes[i] = newNode(t, V3, writeFile(t, own, brokerProperties(brokers), props))
	}
	c := newCluster(t, nodes)
	c.Controller = &Node{
		Clients:    Clients{t: t, Addr: address(port)},
		Version:    V3,
		Dir:        filepath.Dir(file),
		Properties: file,
		zooKeeper:  true,
	}
	c.Start()
	return c
}

// Migrate takes a running cluster of StartWithZooKeeper through every step of
// Kafka's migration to KRaft. It leaves the broker and a dedicated controller running.
func (c *Cluster) Migrate() {
	c.t.Helper()
	const enable, connect = "zookeeper.metadata.migration.enable", "zookeeper.connect"
	broker, zooKeeper := c.Nodes[0], c.Controller
	meta, err := properties.LoadFile(filepath.Join(broker.LogDir(), "meta.properties"), properties.ISO_8859_1)
	must(c.t, err)
	controller := formatController(c.t, V3, meta.GetString("cluster.id", ""), enable+"=true",
		connect+"="+zooKeeper.Addr, "zookeeper.session.timeout.ms=120000", "inter.broker.listener.name=PLAINTEXT")
	controller.Start()

	broker.Stop()
	broker.Set(append(quorumProperties(controller.Addr), enable+"=true")...)
	broker.Start()
	controller.WaitForLog(`Completed migration of metadata from ZooKeeper to KRaft`)
	controller.WaitForLog(`to DUAL_WRITE state`)

	broker.Stop()
	broker.Unset("broker.id", enable, connect, "zookeeper.session.timeout.ms")
	broker.Set("process.roles=broker", "node.id=1")
	broker.Start()

	controller.Stop()
	controller.Unset(enable, connect, "zookeeper.session.timeout.ms")
	controller.Start()
	controller.WaitForLog(`Completing the ZK migration`)
	zooKeeper.Stop()
	c.Controller = controller
}

// Upgrade stops the cluster and starts it on another release. Its metadata.version stays.
func (c *Cluster) Upgrade(v Version) {
	c.t.Helper()
	c.Stop()
	for _, n := range c.All() {
		n.Version = v
	}
	c.Start()
}

// FormatTiered is Format for a 4.4 node whose remote storage is the directory
// "remote". Under RunRetention it drops the local copies of what it has uploaded.
func FormatTiered(t testing.TB, props ...string) *Node {
	t.Helper()
	return Format(t, V4, append(TieredProperties(t), props...)...)
}

// TieredProperties are those of FormatTiered. Brokers of a cluster also need one rsm.config.dir for all.
func TieredProperties(t testing.TB) []string {
	t.Helper()
	jars, err := V4.tieredStorageJars()
	must(t, err)
	return []string{
		"remote.log.storage.system.enable=true",
		"remote.log.storage.manager.class.name=org.apache.kafka.server.log.remote.storage.LocalTieredStorage",
		"remote.log.storage.manager.class.path=" + filepath.Join(jars, "*"),
		"remote.log.metadata.manager.listener.name=PLAINTEXT",
		"remote.log.manager.task.interval.ms=250",
		"rsm.config.dir=remote",
		"rlmm.config.remote.log.metadata.topic.replication.factor=1",
		"rlmm.config.remote.log.metadata.topic.min.isr=1",
		"rlmm.config.remote.log.metadata.topic.num.partitions=1",
	}
}

// RemoteSegments lists the .log files in the remote storage of a FormatTiered node.
func (n *Node) RemoteSegments() []string {
	n.t.Helper()
	files, err := filepath.Glob(filepath.Join(n.Dir, "remote", "*", "*", "*.log"))
	must(n.t, err)
	return files
}
