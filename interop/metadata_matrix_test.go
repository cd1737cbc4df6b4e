//go:build interop && full

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"kdir/interop/internal/kafka"
)

var securedNode = []string{
	recoverySession, "controller.quorum.fetch.timeout.ms=10000", "delegation.token.secret.key=for-tests",
	"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS;User:ann",
}

// disaster is a cluster of three controllers and three JBOD brokers, all stopped, and what its clients saw.
type disaster struct {
	*kafka.Cluster
	t      *testing.T
	quorum kafka.Quorum
	sasl   string // broker 1's listener
	before []string
}

// The clusters take turns, as each is six JVMs.
func TestRecoverMatrix(t *testing.T) {
	t.Parallel()
	for _, v := range []kafka.Version{kafka.V4, kafka.V3} {
		for name, quorum := range map[string]kafka.Quorum{"static": kafka.Static, "dynamic": kafka.Dynamic} {
			t.Run(string(v)+" "+name, func(t *testing.T) {
				saved := newDisaster(t, v, quorum)
				restore, controllers := saved.Save(), saved.Controllers
				for _, loss := range []struct {
					name string
					run  func(*disaster)
				}{{"two controllers", loseTwoControllers}, {"three controllers", loseAllControllers}, {"all metadata", loseAllMetadata}} {
					t.Run(loss.name, func(t *testing.T) {
						d := *saved
						d.t, d.Controllers = t, controllers
						d.Lend(t)
						restore()
						loss.run(&d)
					})
				}
			})
		}
	}
}

// newDisaster stops broker 3 early, so that its replicas and its metadata are stale, and kills the rest.
func newDisaster(t *testing.T, v kafka.Version, quorum kafka.Quorum) *disaster {
	c := kafka.FormatSplit(
		t,
		v,
		quorum,
		3,
		3,
		securedNode,
		twoDirs,
		"metadata.log.dir=meta",
		"metadata.log.max.record.bytes.between.snapshots=4096",
		"sasl.enabled.mechanisms=SCRAM-SHA-256",
		"listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
	)
	d := &disaster{Cluster: c, t: t, quorum: quorum, sasl: fmt.Sprint("127.0.0.1:", kafka.FreePort(t))}
	c.Nodes[0].Set("listeners=" + c.Nodes[0].Property("listeners") + ",SASL_PLAINTEXT://" + d.sasl)
	c.Start()
	c.CreateReplicatedTopic("orders", 3, 3, "min.insync.replicas=2", "retention.ms=864000000")
	c.CreateReplicatedTopic("profiles", 2, 3, "cleanup.policy=compact")
	c.CreateReplicatedTopic("probe", 1, 3)
	c.CreateReplicatedTopic("deleted", 1, 3, "retention.ms=1000")
	_, err := c.Admin().DeleteTopic(c.Context(), "deleted")
	must(t, err)
	d.CreateTopicOn("moving", [][]int32{{1}})
	c.Produce(kafka.Workload{Topic: "orders", Batches: 12, Producer: kafka.Transactional, Aborts: 0.3})
	c.Produce(kafka.Workload{Topic: "profiles", Batches: 8, Keys: 5, Producer: kafka.Idempotent})
	c.Produce(kafka.Workload{Topic: "moving", Batches: 3})
	commitGroupOffsets(t, &c.Clients, "readers", "orders", 1, 1, 1)
	d.grantAccess()
	awaitInSync(t, c.Nodes...)

	c.Nodes[2].Stop()
	d.CreateTopicOn("late", [][]int32{{2, 1}})
	c.Produce(kafka.Workload{Topic: "late", Batches: 3})
	c.Produce(kafka.Workload{Topic: "orders", Seed: 1, Batches: 12, Producer: kafka.Idempotent})
	commitGroupOffsets(t, &c.Clients, "readers", "orders", 4, 5, 6)
	moves, err := c.Admin().AlterPartitionAssignments(c.Context(), kadm.AlterPartitionAssignmentsReq{"moving": {0: {3}}})
	must(t, err)
	must(t, moves.Error())
	d.before = d.javaState(true)
	for _, kind := range []string{"topic late", "config orders", "config  ", "commit", "record orders", "record late", "access quota", "access token", "access (pattern", "access UserScram"} {
		if len(linesOf(d.before, kind)) == 0 {
			t.Fatalf("the clients saw no %q in:\n%s", kind, strings.Join(d.before, "\n"))
		}
	}
	liveWant(t, c.Nodes[0].Kdir("metadata", "history").OK().Stdout, "topic deleted", "retention.ms=1000",
		"allow Read to User:bob from host *", "bob: SCRAM-SHA-256", `client-id=<default>,user="bob": producer_byte_rate`,
		"delegation token")
	c.Kill()
	d.beginMoveBetweenDirs()
	return d
}

// grantAccess also takes some away again, which a snapshot must not bring back.
func (d *disaster) grantAccess() {
	t, admin := d.t, d.Admin()
	acl := func(user string) *kadm.ACLBuilder {
		return kadm.NewACLs().Allow(
			user,
		).AllowHosts("*").Topics("orders").Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral)
	}
	quota := func(user string, remove bool) []kadm.AlterClientQuotaEntry {
		entity := kadm.ClientQuotaEntity{{Type: "user", Name: &user}, {Type: "client-id"}}
		return []kadm.AlterClientQuotaEntry{
			{Entity: entity, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1e7, Remove: remove}}},
		}
	}
	for _, user := range []string{"ann", "bob"} {
		_, err := admin.CreateACLs(d.Context(), acl("User:"+user))
		must(t, err)
		_, err = admin.AlterUserSCRAMs(d.Context(), nil,
			[]kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "secret"}})
		must(t, err)
		_, err = admin.AlterClientQuotas(d.Context(), quota(user, false))
		must(t, err)
	}
	_, err := admin.DeleteACLs(d.Context(), acl("User:bob"))
	must(t, err)
	_, err = admin.AlterUserSCRAMs(d.Context(), []kadm.DeleteSCRAM{{User: "bob", Mechanism: kadm.ScramSha256}}, nil)
	must(t, err)
	_, err = admin.AlterClientQuotas(d.Context(), quota("bob", true))
	must(t, err)
	_, err = admin.AlterBrokerConfigs(d.Context(), []kadm.AlterConfig{{Name: "log.retention.ms", Value: new("999999999")}})
	must(t, err)
	ann := d.Client(kgo.SeedBrokers(d.sasl), kgo.SASL(scram.Auth{User: "ann", Pass: "secret"}.AsSha256Mechanism()))
	defer ann.Close()
	kafka.Eventually(t, "a delegation token", func() error {
		_, err := kadm.NewClient(ann).CreateDelegationToken(d.Context(), kadm.CreateDelegationToken{})
		return err
	})
}

// beginMoveBetweenDirs leaves what a move of late-0 on broker 2 has made before its first fetch.
func (d *disaster) beginMoveBetweenDirs() {
	dirs := d.Nodes[1].LogDirs()
	for i, dir := range dirs {
		if id, err := os.ReadFile(filepath.Join(dir, "late-0", "partition.metadata")); err == nil {
			future := filepath.Join(dirs[1-i], "late-0.0123456789abcdef0123456789abcdef-future")
			must(d.t, os.Mkdir(future, 0o755))
			must(d.t, os.WriteFile(filepath.Join(future, "partition.metadata"), id, 0o644))
			return
		}
	}
	d.t.Fatal("broker 2 has no late-0")
}

func (d *disaster) javaState(logIn bool) []string {
	source, err := filepath.Abs("testdata/ClusterState.java")
	must(d.t, err)
	args := []string{d.Nodes[0].Addr}
	if logIn {
		args = append(args, d.sasl)
	}
	return slices.Sorted(strings.Lines(d.Nodes[0].Version.Tool(d.t, source, args...).OK().Stdout))
}

func linesOf(lines []string, prefixes ...string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(line, prefix) })
	})
}

// The survivor is recovered in place, beside two controllers with new ids and addresses.
func loseTwoControllers(d *disaster) {
	d.UseControllers(d.quorum, d.Controllers[0], d.NewController(104, securedNode...), d.NewController(105, securedNode...))
	d.recoverAll(fromNodes(d.Nodes...))
	d.verifyServed(true)
}

// The brokers' state comes by way of backups. One has seen an election far beyond its log.
func loseAllControllers(d *disaster) {
	path := filepath.Join(d.Nodes[1].MetadataLog(), "quorum-state")
	state, err := os.ReadFile(path)
	must(d.t, err)
	must(d.t,
		os.WriteFile(path, regexp.MustCompile(`"leaderEpoch":\d+`).ReplaceAll(state, []byte(`"leaderEpoch":3456789`)), 0o644))
	d.replaceControllers()
	d.recoverAll(fromBackups(d.t, d.Nodes...))
	d.verifyServed(true)
}

// Every copy of one topic has gone stray too.
func loseAllMetadata(d *disaster) {
	for _, n := range d.Nodes {
		must(d.t, os.RemoveAll(n.MetadataLog()))
		dirs, err := filepath.Glob(filepath.Join(n.Dir, "?", "orders-?"))
		must(d.t, err)
		for _, dir := range dirs {
			must(d.t, os.Rename(dir, dir+".0123456789abcdef0123456789abcdef-stray"))
		}
	}
	d.replaceControllers()
	if !d.recoverAll(fromNodes(d.Nodes...)).Rebuilt {
		d.t.Error("it found metadata")
	}
	d.verifyServed(false)
}

func (d *disaster) replaceControllers() {
	d.UseControllers(d.quorum, d.NewController(201, securedNode...), d.NewController(202, securedNode...),
		d.NewController(203, securedNode...))
}

// recoverAll gives the other controllers the snapshot of the first, as the report says to.
func (d *disaster) recoverAll(args []string) recovered {
	if d.quorum == kafka.Dynamic {
		args = append(args, "--initial-controllers", d.Voters())
	}
	first := recoverOn(d.Controllers[0], args...)
	backup := fromBackups(d.t, d.Controllers[0])
	for _, n := range d.Controllers[1:] {
		if next := recoverOn(n, backup...); next.Snapshot != first.Snapshot {
			d.t.Errorf("the controllers got the snapshots %s and %s", first.Snapshot, next.Snapshot)
		}
	}
	return first
}

func (d *disaster) verifyServed(copySurvived bool) {
	t, kinds := d.t, []string{"topic", "record", "commit"}
	if copySurvived {
		kinds = append(kinds, "config", "access")
	}
	d.Start()
	awaitInSync(t, d.Nodes...)
	if diff := cmp.Diff(linesOf(d.before, kinds...), linesOf(d.javaState(copySurvived), kinds...)); diff != "" {
		t.Errorf("what Java clients see (-before +after):\n%.4000s", diff)
	}
	checkNoStrays(t, d.Nodes...)

	records := d.Consume(kafka.Committed, "orders")
	d.activeController().Stop()
	d.Nodes[0].Stop()
	survivor := d.Nodes[2]
	kafka.Eventually(t, "a new controller to change a config", func() error {
		altered, err := survivor.Admin().AlterTopicConfigs(d.Context(),
			[]kadm.AlterConfig{{Name: "flush.ms", Value: new("1000")}}, "probe")
		if err != nil {
			return err
		}
		return altered[0].Err
	})
	checkRecords(t, &survivor.Clients, records, "orders")
	survivor.CheckWritable("orders")
}

func (d *disaster) activeController() (active *kafka.Node) {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}
	client := d.Client()
	kafka.Eventually(d.t, "the active controller", func() error {
		response, err := request.RequestWith(d.Context(), client)
		if err != nil || len(response.Topics) == 0 {
			return fmt.Errorf("no quorum is described: %w", err)
		}
		for _, n := range d.Controllers {
			if n.Property("node.id") == fmt.Sprint(response.Topics[0].Partitions[0].LeaderID) {
				active = n
				return nil
			}
		}
		return fmt.Errorf("none leads: %+v", response.Topics)
	})
	return active
}
