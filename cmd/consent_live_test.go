package cmd

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestALiveConfigChangeNamesWhatItCondemns(t *testing.T) {
	c := newFakeCluster(t).withOrders()
	const loss = "Partition orders-0 permanently loses the records at offsets 0-4 at the broker's next pass"
	c.kdir(exitDone, "configs alter --topic orders --add-config retention.ms=7 --dry-run", "Needs --yes: "+loss)
	c.kdir(exitFailed, "configs alter --topic orders --add-config retention.ms=7", loss, "Nothing was changed")
	c.kdir(exitFailed, "configs alter --topic orders --add-config cleanup.policy=compact",
		"may permanently lose any of the records at offsets 0-4")
	c.kdir(exitFailed, "configs alter --entity-type brokers --entity-default --add-config log.retention.ms=7", loss)

	c.kdir(exitDone, "groups reset-offsets --group slow --topic orders:0 --to-offset 2")
	c.kdir(exitFailed, "records delete --topic orders --before-offset -1",
		"Some of those records are unread by slow (3 records).")
	c.kdir(exitFailed, "configs alter --topic orders --add-config retention.ms=7 --yes --keep-unread",
		"unread by slow (3 records)")
	c.kdir(exitFailed, "kafka-configs --alter --topic orders --add-config retention.ms=7 --keep-unread", "unread by slow")
	c.kdir(exitInvalid, "configs alter --topic orders --add-config retention.ms=7 --yes --backup-dir saved", "cannot copy")
	if described := c.kdir(exitDone, "configs describe --topic orders"); strings.Contains(described, "retention.ms") {
		t.Errorf("a refused change was made:\n%s", described)
	}
	c.kdir(exitDone, "configs alter --topic orders --add-config retention.ms=1d --keep-unread --backup-dir saved",
		"Changed the configs")
}

// A search by time finds no record that lacks a timestamp, which does not mean that it has expired.
func TestALiveConfigChangeCondemnsRecordsWithoutTimestamps(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
	c.send(stamped("orders", time.UnixMilli(-1), 5))
	c.answer(kmsg.ListOffsets, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		for _, topic := range request.(*kmsg.ListOffsetsRequest).Topics {
			answer := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
			for _, p := range topic.Partitions {
				if p.Timestamp < 0 {
					return nil
				}
				answer.Partitions = append(answer.Partitions,
					kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition, Offset: -1, Timestamp: -1})
			}
			response.Topics = append(response.Topics, answer)
		}
		return response
	})
	c.kdir(exitFailed, "configs alter --topic orders --add-config retention.ms=7",
		"may permanently lose any of the records at offsets 0-4")
}
