package cmd

import (
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/storetest"
)

// runs gives each broker its highest level of metadata.version, and the cluster its own.
func (c *fakeCluster) runs(finalized int16, supported ...int16) {
	client := storetest.OK(kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...)))
	defer client.Close()
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "test", "1"
	keys := storetest.OK(request.RequestWith(c.t.Context(), client)).ApiKeys
	c.always(kmsg.ApiVersions, func(r kmsg.Response) {
		told := r.(*kmsg.ApiVersionsResponse)
		told.ApiKeys, told.FinalizedFeaturesEpoch = keys, 1
		told.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{
			{Name: "metadata.version", MaxVersion: supported[c.CurrentNode()]},
		}
		told.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{
			{Name: "metadata.version", MaxVersionLevel: finalized},
		}
	})
}

func TestDoctorNamesReleasesAndFindsAnUnfinishedUpgrade(t *testing.T) {
	for name, test := range map[string]struct {
		levels []int16 // the cluster's, and then the brokers'
		exit   int
		want   string
	}{
		"finished":    {[]int16{21, 21, 21}, exitDone, "Kafka 3.9 runs on brokers 0, 1, and metadata.version is 3.9-IV0."},
		"mixed":       {[]int16{21, 33, 21}, exitFound, "different releases: Kafka 3.9 runs on broker 1; Kafka 4.4 runs on broker 0."},
		"unfinalized": {[]int16{21, 33, 33}, exitFound, "run Kafka 4.4, but metadata.version is still 3.9-IV0"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newFakeCluster(t, kfake.NumBrokers(2))
			c.runs(test.levels[0], test.levels[1:]...)
			c.kdir(test.exit, "doctor"+anySpace, test.want, "Checked:")
		})
	}
}

func TestDoctorKnowsWhichReleasesCapMinISR(t *testing.T) {
	for level, exit := range map[int16]int{7: exitFound, 14: exitFound, 19: exitDone} {
		t.Run(strconv.Itoa(int(level)), func(t *testing.T) {
			c := newFakeCluster(t)
			c.runs(level, level)
			c.kdir(exitDone, "topics create --topic orders --replication-factor 1 --config min.insync.replicas=2 --yes")
			c.kdir(exit, "doctor"+anySpace,
				map[int]string{exitFound: "refuses every write with acks=all", exitDone: "No problem found"}[exit])
		})
	}
}

func TestDoctorFindsStateThatRetentionWouldDelete(t *testing.T) {
	c := newFakeCluster(t)
	c.kdir(exitDone, "topics create --topic _schemas --config cleanup.policy=compact,delete --yes")
	c.kdir(exitFound, "doctor"+anySpace, "CRITICAL not_compacted: _schemas",
		"configs alter --topic _schemas --add-config cleanup.policy=compact")
	c.kdir(exitDone, "configs alter --topic _schemas --add-config cleanup.policy=compact --yes")
	c.kdir(exitDone, "doctor"+anySpace)
}

func TestDoctorFindsARetentionThatWasNotPutBack(t *testing.T) {
	c := newFakeCluster(t)
	c.kdir(exitDone, "topics create --topic table --config cleanup.policy=compact --config retention.ms=1 --yes")
	c.kdir(exitDone, "topics create --topic orders --config retention.ms=1 --yes")
	c.kdir(exitFound, "doctor"+anySpace, "retention_short: orders", "--topic orders --add-config retention.ms=7d")
	c.kdir(exitDone, "configs alter --topic orders --add-config retention.ms=7d")
	c.kdir(exitDone, "doctor"+anySpace)
}

func TestDoctorFindsThatNoGroupCanWork(t *testing.T) {
	c := newFakeCluster(t, kfake.BrokerConfigs(map[string]string{"offsets.topic.replication.factor": "3"}))
	c.kdir(exitFound, "doctor"+anySpace, "CRITICAL no_coordinator",
		"offsets.topic.replication.factor is 3 and the cluster has 1 broker")
}

func TestDoctorMovesAGroupOnEveryPartitionThatItHasLost(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(3, "orders"))
	records := stamped("orders", time.Now(), 9)
	for i := range records {
		records[i].Partition = int32(i % 3)
	}
	c.send(records)
	c.kdir(exitDone, "groups reset-offsets --group billing --topic orders --to-earliest --yes")
	c.kdir(exitDone, "records delete --topic orders --partition 0 --partition 2 --before-offset 3 --yes")
	const reset = "groups reset-offsets --group billing --to-earliest --topic orders --partition 0 --partition 2"
	c.kdir(exitFound, "doctor"+anySpace, reset+" --bootstrap-server")
	c.kdir(exitDone, reset+" --yes")
	c.kdir(exitDone, "doctor"+anySpace)
}

func TestDoctorFindsCommitsOutsideTheLog(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
	c.send(stamped("orders", time.Now(), 5))
	c.kdir(exitDone, "groups reset-offsets --group billing --topic orders --to-earliest --yes")
	c.kdir(exitDone, "records delete --topic orders --partition 0 --before-offset 5 --yes")
	c.kdir(exitFound, "doctor"+anySpace, `group_lost_records: Group "billing" has lost the records at 5 offsets`)
	c.kdir(exitDone, "groups reset-offsets --group billing --topic orders --to-earliest --yes")
	c.kdir(exitDone, "doctor"+anySpace)
	c.always(kmsg.ListOffsets, func(r kmsg.Response) {
		r.(*kmsg.ListOffsetsResponse).Topics = []kmsg.ListOffsetsResponseTopic{
			{Topic: "orders", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 2}}},
		}
	})
	c.kdir(exitFound, "doctor"+anySpace, "group_ahead_of_log", "lost what it held from offset 2 on", "--to-offset 2")
}
