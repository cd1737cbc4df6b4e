package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
	"kdir/store/coordinator"
)

// CoordinatorError means that no coordinator answers for the groups or the transactions
// of one partition of an internal topic. Kafka's lists leave those out, and give no error.
type CoordinatorError struct {
	store.TopicPartition
	Err error
}

func (e *CoordinatorError) Error() string {
	return fmt.Sprintf("the coordinator of %s: %v", e.TopicPartition, e.Err)
}

func (e *CoordinatorError) Unwrap() error { return e.Err }

var (
	errNotLoaded = errors.New("it has failed to load, and its leader's log says why")
	errBehind    = &Refusal{kerr.OffsetNotAvailable, "it may hide commits until enough replicas have followed its new leader"}
)

// maxLoadDelay is how long a partition's new leader may take to begin loading it.
const maxLoadDelay = 2 * time.Second

// coordinatorKind is how to question the coordinators of groups, or those of transactions.
type coordinatorKind struct {
	topic    string
	resource kmsg.ACLResourceType
	effect   string
	// describe returns the error code for each id, which is 0 too for one that does not exist.
	describe func(ctx context.Context, c *Client, to kmsg.Requestor, ids []string) (map[string]int16, error)
}

var groupCoordinators = coordinatorKind{store.OffsetsTopic, kmsg.ACLResourceTypeGroup, "some groups may be hidden",
	func(ctx context.Context, c *Client, to kmsg.Requestor, ids []string) (map[string]int16, error) {
		response, err := ask[*kmsg.DescribeGroupsResponse](ctx, c, to, &kmsg.DescribeGroupsRequest{Groups: ids})
		if err != nil {
			return nil, err
		}
		codes := map[string]int16{}
		for _, g := range response.Groups {
			codes[g.Group] = unless(kerr.GroupIDNotFound, g.ErrorCode)
		}
		return codes, nil
	},
}

var transactionCoordinators = coordinatorKind{
	store.TransactionsTopic,
	kmsg.ACLResourceTypeTransactionalId,
	"some transactions may be hidden",
	func(ctx context.Context, c *Client, to kmsg.Requestor, ids []string) (map[string]int16, error) {
		response, err := ask[*kmsg.DescribeTransactionsResponse](ctx, c, to,
			&kmsg.DescribeTransactionsRequest{TransactionalIDs: ids})
		if err != nil {
			return nil, err
		}
		codes := map[string]int16{}
		for _, t := range response.TransactionStates {
			codes[t.TransactionalID] = unless(kerr.TransactionalIDNotFound, t.ErrorCode)
		}
		return codes, nil
	},
}

func unless(harmless *kerr.Error, code int16) int16 {
	if code == harmless.Code {
		return 0
	}
	return code
}

func isDenied(code int16) bool {
	return code == kerr.GroupAuthorizationFailed.Code || code == kerr.TransactionalIDAuthorizationFailed.Code
}

// whileLoaded calls list once, and returns the reasons why the list may lack a coordinator's entries. It asks each
// partition's leader about an id of that partition, before the list and after it, so that a
// coordinator which loads or moves in between is noticed too.
func (c *Client) whileLoaded(ctx context.Context, kind coordinatorKind, list func()) (gaps []error) {
	topics, err := c.Topics(ctx, []string{kind.topic})
	if len(topics) == 0 {
		list()
		switch {
		case errors.Is(err, kerr.UnknownTopicOrPartition): // no client has needed a coordinator yet
			return nil
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			return []error{cannotDescribe(kind.effect, kmsg.ACLResourceTypeTopic, kind.topic)}
		}
		return []error{fmt.Errorf("%s: %w", kind.effect, cmp.Or(err, errNoAnswer))}
	}
	ids := idForEachPartition(int32(len(topics[0].Partitions)))
	began := time.Now()
	probe := func(leader kmsg.Requestor, partitions []store.TopicPartition) (Offsets, error) {
		asked := make([]string, len(partitions))
		for i, tp := range partitions {
			asked[i] = ids[tp.Partition]
		}
		codes, err := kind.describe(ctx, c, leader, asked)
		answers, behind := Offsets{}, Offsets{}
		if err == nil && kind.topic == store.OffsetsTopic {
			behind = c.findBehind(ctx, leader, partitions)
		}
		for i, tp := range partitions {
			if code, answered := codes[asked[i]]; answered {
				answers[tp] = Listed{Err: cmp.Or(refusal(code, nil), behind[tp].Err)}
				if code == kerr.NotCoordinator.Code && time.Since(began) > maxLoadDelay {
					answers[tp] = Listed{Err: errNotLoaded} // which ends the retries
				}
			}
		}
		return answers, err
	}
	before, after := c.askLeaders(ctx, topics, probe), Offsets{}
	list()
	c.askLeadersOnce(topics, probe, after)
	for _, tp := range slices.SortedFunc(maps.Keys(before), store.TopicPartition.Compare) {
		err := cmp.Or(before[tp].Err, after[tp].Err)
		if refused, is := errors.AsType[*Refusal](err); is && isDenied(refused.Code.Code) {
			return append(gaps, cannotDescribe(kind.effect, kind.resource, "*"))
		} else if err != nil {
			gaps = append(gaps, &CoordinatorError{tp, err})
		}
	}
	return gaps
}

// findBehind returns the partitions of __consumer_offsets whose high watermark is still below where their leader took over.
// A coordinator of Kafka 4 answers as of that watermark, without the commits above it that the earlier leader acknowledged.
func (c *Client) findBehind(ctx context.Context, leader kmsg.Requestor, partitions []store.TopicPartition) Offsets {
	watermarks, _ := c.listOffsets(ctx, leader, consumerID, partitions, HighWatermark) // the caller's own requests fail too
	behind := Offsets{}
	for tp, watermark := range watermarks {
		if errors.Is(watermark.Err, kerr.OffsetNotAvailable) {
			behind[tp] = Listed{Err: errBehind}
		}
	}
	return behind
}

// awaitCaughtUp waits for the coordinators of some groups, and returns an error for each that stays behind.
func (c *Client) awaitCaughtUp(ctx context.Context, offsetsTopic Topic, groups []string) (gaps []error) {
	wanted := map[int32]bool{}
	for _, group := range groups {
		wanted[coordinator.PartitionFor(group, int32(len(offsetsTopic.Partitions)))] = true
	}
	topics := Keep([]Topic{offsetsTopic}, func(tp store.TopicPartition) bool { return wanted[tp.Partition] })
	answers := c.askLeaders(ctx, topics, func(leader kmsg.Requestor, partitions []store.TopicPartition) (Offsets, error) {
		return c.findBehind(ctx, leader, partitions), nil
	})
	for tp := range EachPartition(topics) {
		if errors.Is(answers[tp].Err, errBehind) {
			gaps = append(gaps, &CoordinatorError{tp, errBehind})
		}
	}
	return gaps
}

// idForEachPartition returns an unused id for each partition of a coordinator's topic.
func idForEachPartition(count int32) map[int32]string {
	const scatter = 0x9e3779b97f4a7c15 // ids that merely count up miss some partitions
	ids := make(map[int32]string, count)
	for n := uint64(1); len(ids) < int(count); n++ {
		id := unusedName + strconv.FormatUint(n*scatter, 36)
		ids[coordinator.PartitionFor(id, count)] = id
	}
	return ids
}
