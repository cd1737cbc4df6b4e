//go:build interop

package interop

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/interop/internal/kafka"
	"kdir/pkg/core/config"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/store"
)

var validationNames = []string{
	"a", "A-b_c.9", "-", "...", "_", "__mine", "__consumer_offsets", "taken", "TAKEN", "with.dot", "with_dot", "x.y_z", "x_y.z",
	"", ".", "..", "a b", "a/b", "a,b", "a:b", "a*", "é", "a\n", "__cluster_metadata", "a-delete", "a-0",
	strings.Repeat("n", 249), strings.Repeat("n", 250),
}

// validationTopicConfigs are tried beside every key with every one of validationValues.
var validationTopicConfigs = []string{
	"retention.mss=1",
	"log.retention.ms=1",
	"Retention.ms=1",
	"plugin.setting=1",
	"cleanup.policy=compact,delete",
	"cleanup.policy=delete,delete",
	"cleanup.policy=Compact",
	"cleanup.policy=compact,",
	"compression.type=none",
	"compression.type=uncompressed",
	"compression.type=ZSTD",
	"compression.zstd.level=-131073",
	"message.timestamp.type=LogAppendTime",
	"message.timestamp.type=logappendtime",
	"min.cleanable.dirty.ratio=1e-3",
	"min.cleanable.dirty.ratio=.5d",
	"min.cleanable.dirty.ratio=0,5",
	"min.cleanable.dirty.ratio=1.01",
	"min.compaction.lag.ms=10;max.compaction.lag.ms=10",
	"min.compaction.lag.ms=11;max.compaction.lag.ms=10",
	"leader.replication.throttled.replicas=*",
	"leader.replication.throttled.replicas=0:1,1:1",
	"leader.replication.throttled.replicas=0:1,*",
	"leader.replication.throttled.replicas=0:1,,1:1",
	"leader.replication.throttled.replicas=0:1,0:1",
	"leader.replication.throttled.replicas=0-1",
	"message.format.version=2.8",
	"message.format.version=3.0-IV1",
	"message.format.version=0.10.2.1",
	"message.format.version=9.9",
	"local.retention.ms=20;retention.ms=10",
	"remote.storage.enable=false;remote.log.copy.disable=true",
}

// validationTiered are tried with remote.storage.enable.
var validationTiered = []string{
	"",
	"cleanup.policy=compact",
	"cleanup.policy=compact,delete",
	"cleanup.policy=",
	"retention.ms=10;local.retention.ms=10",
	"retention.ms=10;local.retention.ms=11",
	"retention.ms=10;local.retention.ms=-1",
	"retention.ms=-1;local.retention.ms=-1",
	"retention.bytes=10;local.retention.bytes=11",
	"retention.bytes=10;local.retention.bytes=-1",
	"local.retention.bytes=5",
	"remote.log.copy.disable=true",
	"remote.log.copy.disable=true;local.retention.ms=5",
	"local.retention.ms=10;remote.copy.lag.ms=10",
	"local.retention.ms=10;remote.copy.lag.ms=11",
	"retention.bytes=10;remote.copy.lag.bytes=11",
}

var validationValues = []string{
	"",
	"-3",
	"-2",
	"-1",
	"0",
	"1",
	"3",
	"4",
	"9",
	"10",
	"13",
	"14",
	"18",
	"23",
	" 5 ",
	"+5",
	"1048575",
	"1048576",
	"2147483647",
	"2147483648",
	"9223372036854775807",
	"9223372036854775808",
	"0.5",
	"true",
	"FALSE",
	"yes",
	"compact",
	"gzip",
	"CreateTime",
}

var validationBrokerConfigs = []string{
	"log.retention.ms=1000",
	"log.retention.ms=-1",
	"log.retention.ms=-5",
	"log.retention.ms=0",
	"log.retention.ms=x",
	"log.retention.hours=1",
	"log.retention.minutes=1",
	"log.retention.bytes=-7",
	"log.roll.ms=0",
	"log.roll.ms=1",
	"log.roll.hours=1",
	"log.roll.jitter.ms=-1",
	"log.flush.interval.ms=-1",
	"log.flush.interval.ms=0",
	"log.segment.bytes=1000",
	"log.segment.bytes=1048576",
	"log.cleanup.policy=compact,delete",
	"log.cleanup.policy=keep",
	"log.cleaner.enable=false",
	"log.cleaner.min.cleanable.ratio=2",
	"log.cleaner.threads=0",
	"log.cleaner.threads=2",
	"log.cleaner.threads=3",
	"log.cleaner.backoff.ms=-1",
	"log.index.size.max.bytes=3",
	"log.cleaner.min.compaction.lag.ms=11;log.cleaner.max.compaction.lag.ms=10",
	"log.local.retention.ms=999999999999",
	"log.local.retention.ms=-1",
	"log.retention.bytes=10;log.local.retention.bytes=11",
	"num.io.threads=3",
	"num.io.threads=4",
	"num.io.threads=16",
	"num.io.threads=17",
	"num.replica.fetchers=0",
	"min.insync.replicas=2",
	"min.insync.replicas=0",
	"message.max.bytes=-1",
	"compression.type=zstd",
	"compression.type=none",
	"unclean.leader.election.enable=true",
	"num.partitions=3",
	"log.dirs=/x",
	"node.id=2",
	"max.connections=5",
	"producer.id.expiration.ms=0",
	"ssl.keystore.location=/x",
	"ssl.protocol=TLSv1.3",
	"leader.replication.throttled.rate=1000",
	"leader.replication.throttled.rate=-1",
	"plugin.setting=1",
	"log.retention.mss=1",
}

// TestControllersAcceptAndRefuseWhatKdirDoes asks both in their validate-only modes, on one node.
func TestControllersAcceptAndRefuseWhatKdirDoes(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		node := kafka.Format(t, v, "num.io.threads=8")
		node.Start(kafka.RunCleaner)
		j := newValidators(t, node)
		for _, name := range validationNames {
			j.create(name, "")
		}
		for _, configs := range validationTopicConfigs {
			j.create("new", configs)
		}
		for _, key := range append(config.TopicKeys(config.VersionUnknown), config.InternalSegmentBytes) {
			for _, value := range validationValues {
				j.create("new", key+"="+value)
			}
		}
		for _, configs := range validationBrokerConfigs {
			j.alter(view.Entity{Type: view.BrokerEntity, Name: "1"}, configs)
			j.alter(view.ClusterDefault, configs)
		}
		j.alter(view.Entity{Type: view.TopicEntity, Name: "taken"}, "min.compaction.lag.ms=101")
		j.alter(view.Entity{Type: view.TopicEntity, Name: "taken"}, "min.compaction.lag.ms=100")
		t.Logf("%d accepted and %d refused by both", j.accepted, j.refused)
	})
}

// Kafka ships no remote store to start a broker with, so this calls the controller's check itself.
func TestControllersAcceptTheTieredTopicsThatKdirDoes(t *testing.T) {
	t.Parallel()
	source, err := filepath.Abs("testdata/Tiered.java")
	must(t, err)
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		layers := config.Layers{Static: map[string]string{"remote.log.storage.system.enable": "true"}, Version: config.Version44}
		if v == kafka.V3 {
			layers.Version = config.Version39
		}
		var requests []string
		for _, configs := range validationTiered {
			requests = append(requests, "remote.storage.enable=true;"+configs)
		}
		answers := strings.Split(v.Tool(t, source, requests...).OK().Stdout, "\n")
		for i, request := range requests {
			layers.Topic, _ = parseTestConfigs(request)
			if ours := layers.CheckTopic(nil); (ours == nil) != (answers[i] == "accepted") {
				t.Errorf("%s: kdir says %v; Kafka says %s", request, ours, answers[i])
			}
		}
	})
}

// validators compares kdir's verdicts with a running controller's.
type validators struct {
	t                 *testing.T
	node              *kafka.Node
	client            *kadm.Client
	disk              *admin.Editor
	accepted, refused int
}

func newValidators(t *testing.T, node *kafka.Node) *validators {
	node.CreateTopic("taken", 1, "max.compaction.lag.ms=100")
	node.CreateTopic("with.dot", 1)
	node.CreateTopic("x_y_z", 1)
	opened, err := store.Open(store.Options{ServerProperties: node.Properties})
	must(t, err)
	return &validators{t: t, node: node, client: node.Admin(), disk: adminOnDisk(t, opened)}
}

func parseTestConfigs(text string) (plain map[string]string, pointers map[string]*string) {
	plain, pointers = map[string]string{}, map[string]*string{}
	for pair := range strings.SplitSeq(text, ";") {
		if key, value, ok := strings.Cut(pair, "="); ok {
			plain[key], pointers[key] = value, &value
		}
	}
	return plain, pointers
}

func (j *validators) create(name, configs string) {
	plain, pointers := parseTestConfigs(configs)
	_, ours := admin.PlanCreate(context.Background(), j.disk, []admin.NewTopic{{Name: name, Configs: plain}}, false)
	answers, err := j.client.ValidateCreateTopics(j.node.Context(), 1, 1, pointers, name)
	must(j.t, err)
	j.compare(fmt.Sprintf("create %.20q with %q", name, configs), ours, answers[name].Err, answers[name].ErrMessage)
}

func (j *validators) alter(entity view.Entity, configs string) {
	plain, pointers := parseTestConfigs(configs)
	_, ours := admin.PlanConfigs(context.Background(), j.disk, []view.Entity{entity}, plain, nil)
	var changes []kadm.AlterConfig
	for key, value := range pointers {
		changes = append(changes, kadm.AlterConfig{Name: key, Value: value})
	}
	var answers kadm.AlterConfigsResponses
	var err error
	switch {
	case entity.Type == view.TopicEntity:
		answers, err = j.client.ValidateAlterTopicConfigs(j.node.Context(), changes, entity.Name)
	case entity == view.ClusterDefault:
		answers, err = j.client.ValidateAlterBrokerConfigs(j.node.Context(), changes)
	default:
		answers, err = j.client.ValidateAlterBrokerConfigs(j.node.Context(), changes, 1)
	}
	must(j.t, err)
	j.compare(fmt.Sprintf("alter %s with %q", entity, configs), ours, answers[0].Err, answers[0].ErrMessage)
}

func (j *validators) compare(request string, ours, theirs error, message string) {
	switch {
	case (ours == nil) != (theirs == nil):
		j.t.Errorf("%s: kdir says %v; Kafka says %v", request, ours, cmp.Or(message, fmt.Sprint(theirs)))
	case ours == nil:
		j.accepted++
	default:
		j.refused++
	}
}

// adminOnDisk returns the back end for a node, without guards.
func adminOnDisk(t testing.TB, node *store.Node) *admin.Editor {
	v := view.New(view.Source{Nodes: store.Cluster{node}, Now: time.Now()})
	return admin.NewEditor(v, removal.New(t.Context(), v, removal.Options{}), time.Now)
}
