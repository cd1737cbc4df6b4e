package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
	"kdir/store/kraft"
)

// Quorum is the controllers, as the active one sees them.
type Quorum struct {
	// Leader is kraft.NoLeader if no controller is active. There are then no Voters.
	Leader int32
	Voters []Voter // by id
}

// Voter is a controller of the quorum.
type Voter struct {
	ID int32
	// Down is set if it has not caught up with the leader for a while.
	Down bool
	// CaughtUp is when it last had the leader's whole log, in Unix milliseconds by the leader's clock.
	CaughtUp int64
}

// maxVoterLag is five times Kafka's default controller.quorum.fetch.timeout.ms.
const maxVoterLag = 10 * time.Second

// Quorum asks the active controller, through a broker. A broker holds the request
// while there is none, so silence for the whole timeout means that there is none.
// Under ZooKeeper it fails with errors.ErrUnsupported.
func (c *Client) Quorum(ctx context.Context) (Quorum, error) {
	// A connection of its own, since a request that is held blocks those behind it.
	own, err := kgo.NewClient(c.options...)
	if err != nil {
		return Quorum{}, err
	}
	defer own.Close()
	broker := own.SeedBrokers()[0]
	versions, err := ask[*kmsg.ApiVersionsResponse](ctx, c, broker, versionsRequest())
	if err != nil {
		return Quorum{}, err
	}
	if !slices.ContainsFunc(versions.ApiKeys,
		func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == kmsg.DescribeQuorum.Int16() }) {
		return Quorum{}, errors.ErrUnsupported
	}
	bounded, cancel := c.bound(ctx)
	defer cancel()
	for {
		quorum, err := describeQuorum(bounded, broker)
		switch {
		case err == nil:
			return quorum, nil
		case ctx.Err() != nil:
			return Quorum{}, ctx.Err()
		case bounded.Err() != nil, errors.Is(err, os.ErrDeadlineExceeded):
			return Quorum{Leader: kraft.NoLeader}, nil
		case !kerr.IsRetriable(err):
			return Quorum{}, fmt.Errorf("DescribeQuorum: %w", c.explain(bounded, err))
		}
		Pause(bounded, time.Second/4) // an election may be under way
	}
}

func describeQuorum(ctx context.Context, broker kmsg.Requestor) (Quorum, error) {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{
		{Topic: store.MetadataTopic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return Quorum{}, err
	}
	topic, topicErr := only(response.Topics)
	log, logErr := only(topic.Partitions)
	if err := cmp.Or(refusal(response.ErrorCode, nil), topicErr, logErr, refusal(log.ErrorCode, nil)); err != nil {
		return Quorum{}, err
	}
	var now int64 // by the leader's clock, which is its own entry
	for _, voter := range log.CurrentVoters {
		now = max(now, voter.LastCaughtUpTimestamp)
	}
	quorum := Quorum{Leader: log.LeaderID}
	for _, voter := range log.CurrentVoters {
		quorum.Voters = append(
			quorum.Voters,
			Voter{
				ID:       voter.ReplicaID,
				Down:     now-voter.LastCaughtUpTimestamp > maxVoterLag.Milliseconds(),
				CaughtUp: voter.LastCaughtUpTimestamp,
			},
		)
	}
	slices.SortFunc(quorum.Voters, func(a, b Voter) int { return cmp.Compare(a.ID, b.ID) })
	return quorum, nil
}

// Ping fails unless a broker answers. Without a controller, one that has died is still listed as up.
func (c *Client) Ping(ctx context.Context, broker int32) error {
	_, err := ask[*kmsg.ApiVersionsResponse](ctx, c, c.broker(broker), versionsRequest())
	return cmp.Or(errors.Unwrap(err), err) // the request's name says nothing here
}

func versionsRequest() *kmsg.ApiVersionsRequest {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "kdir", "1"
	return request
}
