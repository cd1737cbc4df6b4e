//go:build interop

package interop

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"kdir/interop/internal/kafka"
)

const bakedWithRights = `
[topics.orders]
[topics.secret]

[[acls]]
allow-principal = ["User:ann", "User:bob"]
producer = true
topic = "ord"
transactional-id = "tx"
resource-pattern-type = "prefixed"
`

// Only a SASL listener is asked for, so the broker needs another way to reach itself for a transaction.
func TestABakedNodeEnforcesItsACLs(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		dir, file := filepath.Join(t.TempDir(), "baked"), filepath.Join(t.TempDir(), "topics.toml")
		must(t, os.WriteFile(file, []byte(bakedWithRights), 0o644))
		kafka.Kdir(t, "topics", "apply", "--log-dir", dir, "-f", file, "--override", "super.users=User:ANONYMOUS;User:admin",
			"--override", "listeners=SASL_PLAINTEXT://127.0.0.1:14901,CONTROLLER://127.0.0.1:14902",
			"--override", "transaction.state.log.num.partitions=1").OK()
		node := kafka.OpenAsIs(t, v, filepath.Join(dir, "server.properties"))
		for _, user := range []string{"admin", "ann", "bob"} {
			node.Kdir("configs", "alter", "--user", user, "--add-config", "SCRAM-SHA-256=[password="+user+"]").OK()
		}
		node.Kdir("acls", "add", "--deny-principal", "User:bob", "--deny-host", "127.0.0.1", "--topic", "orders").OK()
		beforeStart := filepath.Join(t.TempDir(), "copy")
		must(t, exec.Command("cp", "-a", dir, beforeStart).Run())

		node.Start()
		checkWriters(t, node, map[string]bool{"ann orders": true, "ann secret": false, "bob orders": false})
		client := node.Client(scramLogin("ann"), kgo.TransactionalID("tx-1"))
		must(t, client.BeginTransaction())
		must(t, client.ProduceSync(node.Context(), &kgo.Record{Topic: "orders"}).FirstErr())
		must(t, client.EndTransaction(node.Context(), kgo.TryCommit))
		kafka.Eventually(t, "the transaction's marker", func() error {
			if read := node.Kdir("records", "read", "--topic", "orders",
				"-o", "json").Stdout; strings.Contains(read, "undecided") {
				return errors.New(read)
			}
			return nil
		})
		if v == kafka.V4 {
			compareWithKafkaACLs(t, node.Addr, beforeStart)
		}
		asAnn := []string{"--bootstrap-server", node.Addr, "--command-config", scramLoginFile(t, "ann")}
		if said := kafka.Kdir(t, append([]string{"acls", "list"}, asAnn...)...).Exits(1).Stderr; !namesARight.MatchString(said) {
			t.Errorf("a user without the right is told: %s", said)
		}
		kafka.Kdir(t, "acls", "add", "--bootstrap-server", node.Addr, "--command-config", scramLoginFile(t, "admin"),
			"--allow-principal", "User:ann", "--topic", "secret").OK()
		checkWriters(t, node, map[string]bool{"ann secret": true})
		node.Stop()
		node.CheckLog()

		// One ACL was written by kdir, and one by the controller. The next job starts the node on other ports.
		node.Kdir("acls", "remove", "--topic", "orders", "--topic", "secret", "--yes").OK()
		controller := fmt.Sprint("127.0.0.1:", kafka.FreePort(t))
		node.Addr = fmt.Sprint("127.0.0.1:", kafka.FreePort(t))
		node.Start("listeners=SASL_PLAINTEXT://"+node.Addr+",CONTROLLER://"+controller+",LOOPBACK://127.0.0.1:0",
			"controller.quorum.voters=1@"+controller)
		checkWriters(t, node, map[string]bool{"ann secret": false, "bob orders": true})
		node.Stop()
		node.CheckLog()
	})
}

func scramLogin(user string) kgo.Opt {
	return kgo.SASL(scram.Auth{User: user, Pass: user}.AsSha256Mechanism())
}

func scramLoginFile(t *testing.T, user string) string {
	file := filepath.Join(t.TempDir(), "client.properties")
	must(t, os.WriteFile(file, fmt.Appendf(nil, "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\n"+
		"sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=%q password=%[1]q;\n", user), 0o600))
	return file
}

// checkWriters takes whether each "USER TOPIC" may write.
func checkWriters(t *testing.T, node *kafka.Node, want map[string]bool) {
	t.Helper()
	for pair, allowed := range want {
		user, topic, _ := strings.Cut(pair, " ")
		client := node.Client(scramLogin(user), kgo.DisableIdempotentWrite())
		err := client.ProduceSync(node.Context(), &kgo.Record{Topic: topic}).FirstErr()
		if client.Close(); allowed && err != nil || !allowed && !errors.Is(err, kerr.TopicAuthorizationFailed) {
			t.Errorf("%s may write to %s: %t, but got %v", user, topic, allowed, err)
		}
	}
}

// aclLines are run in order, and leave the ACLs as they found them.
const aclLines = `add --allow-principal User:a --allow-principal User:b --allow-host 192.0.2.1 --allow-host 192.0.2.2 --operation Read --operation write --topic t
add --allow-principal User:a --allow-host 192.0.2.1 --operation Read --topic t
add --allow-principal User:* --deny-principal User:c --deny-host 192.0.2.3 --topic t --group g --cluster
add --allow-principal User:a --producer --idempotent --topic p --transactional-id x
add --allow-principal User:a --consumer --topic t --group g --resource-pattern-type PREFIXED
add --allow-principal User:b --producer --consumer --topic * --group *
add --allow-principal User:CN=é,O=x --operation DescribeConfigs --operation AlterConfigs --topic tt --group g
add --allow-principal User:a --operation Describe --delegation-token d
add --allow-principal User:a --operation CreateTokens --operation DescribeTokens --user-principal User:b
add --allow-principal User:a --operation Write --group g
add --allow-principal User:a --operation Any --topic t
add --allow-principal a --topic t
add --allow-principal User:a --allow-host 192.0.2.0/24 --topic t
add --allow-principal User:a --topic t --resource-pattern-type match
add --allow-principal User:a --cluster --resource-pattern-type prefixed
add --allow-principal User:a --consumer --topic t
add --allow-principal User:a --producer --operation Read --topic t
add --allow-principal User:a --idempotent --topic t
add --allow-principal User:a
add --topic t
list
list --topic t
list --topic *
list --topic t --resource-pattern-type any
list --topic tt --group g --resource-pattern-type match
list --topic t --resource-pattern-type prefixed
list --cluster --delegation-token d --user-principal User:b --transactional-id x
list --principal User:b
remove --allow-principal User:a --topic t
remove --allow-principal User:a --operation Read --topic t
remove --allow-principal User:a --allow-host 192.0.2.1 --operation Read --topic t
remove --deny-principal User:c --deny-host 192.0.2.3 --topic t
remove --allow-principal User:a --producer --idempotent --topic p --transactional-id x
remove --allow-principal User:a --consumer --topic t --group g --resource-pattern-type any
remove --allow-principal User:a
remove --topic tt --group g --resource-pattern-type match
remove --topic t --cluster --transactional-id x --delegation-token d --user-principal User:b`

// compareWithKafkaACLs puts each line to kafka-acls, to kdir on a directory with the same ACLs, and to kdir on the cluster.
func compareWithKafkaACLs(t *testing.T, addr, dir string) {
	oracle, login := startDropInOracle(t), []string{"--bootstrap-server", addr, "--command-config", scramLoginFile(t, "admin")}
	kafkaACLs := func(words ...string) dropInOutput {
		return oracle.run(slices.Concat([]string{"kafka-acls", "--" + words[0], "--force"}, words[1:], login)...)
	}
	kdirACLs := func(target []string, words ...string) dropInOutput {
		last := "--force"
		if words[0] == "list" {
			last = "--output=kafka"
		}
		result := kafka.Kdir(t, slices.Concat([]string{"acls"}, words, target, []string{last})...)
		return dropInSeen(result)
	}
	onDisk, lines := []string{"--log-dir", dir}, strings.Split(aclLines, "\n")
	results, states := make([]dropInOutput, len(lines)), make([][]string, len(lines))
	check := func(i int, where string, got dropInOutput) {
		if (got.Code == 0) != (results[i].Code == 0) {
			t.Fatalf("%s: kafka-acls exits with %d, and kdir %s with %d", lines[i], results[i].Code, where, got.Code)
		}
		if diff := cmp.Diff(listedACLs(results[i]), listedACLs(got)); diff != "" && strings.HasPrefix(lines[i], "list") {
			t.Errorf("%s (-kafka-acls +kdir %s):\n%s", lines[i], where, diff)
		}
	}
	for i, line := range lines {
		results[i] = kafkaACLs(strings.Fields(line)...)
		check(i, "on disk", kdirACLs(onDisk, strings.Fields(line)...))
		states[i] = listedACLs(kdirACLs(onDisk, "list"))
		kafka.Eventually(t, "the same ACLs after "+line, func() error {
			if diff := cmp.Diff(listedACLs(kafkaACLs("list")), states[i]); diff != "" {
				return fmt.Errorf("(-kafka-acls +kdir on disk):\n%s", diff)
			}
			return nil
		})
	}
	for i, line := range lines {
		check(i, "on the cluster", kdirACLs(login, strings.Fields(line)...))
		kafka.Eventually(t, "the same ACLs after "+line, func() error {
			if diff := cmp.Diff(states[i], listedACLs(kafkaACLs("list"))); diff != "" {
				return fmt.Errorf("(-kafka-acls +kdir on the cluster):\n%s", diff)
			}
			return nil
		})
	}
	t.Logf("%d lines agree with kafka-acls, on disk and on the cluster", len(lines))
}

// listedACLs sorts a listing, which kafka-acls prints in the order of a hash map. Each entry gets its resource's line.
func listedACLs(listing dropInOutput) (lines []string) {
	resource := ""
	for line := range strings.Lines(listing.Stdout) {
		if strings.HasPrefix(line, "\t") {
			line = resource + line
		} else {
			resource = line
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}
