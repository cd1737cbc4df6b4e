package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// Group is a group as its coordinator has it now.
type Group struct {
	Name     string
	Protocol coordinator.Protocol
	// ProtocolType is what the members are, such as "consumer" or "connect".
	ProtocolType string
	Members      []Member
	State        string
	// These are known for classic and consumer groups, and the epochs for the latter.
	Assignor           string
	Coordinator        string // HOST:PORT
	CoordinatorID      int32
	Epoch, TargetEpoch *int32
	// Commits lack their times, which the protocol does not give.
	Commits map[store.TopicPartition]coordinator.Commit
	// Progress takes their place in a share group.
	Progress map[store.TopicPartition]ShareProgress
}

// Member is a connected client of a group.
type Member struct {
	ID       string `json:"id"`
	Host     string `json:"host"`
	ClientID string `json:"client_id"`
	// Assigned is unknown for a streams group.
	Assigned   []store.TopicPartition `json:"-"`
	InstanceID string                 `json:"instance_id,omitempty"`
	// These two are for a member of a consumer group.
	Epoch  *int32                 `json:"-"`
	Target []store.TopicPartition `json:"-"`
}

// AllGroups lists the groups by name, without members or commits. The gaps say why the list may be incomplete. Without gaps it is complete.
func (c *Client) AllGroups(ctx context.Context) (groups []Group, gaps []error) {
	unloaded := c.whileLoaded(ctx, groupCoordinators, func() { groups, gaps = c.listGroups(ctx) })
	// With the right to describe the cluster, the list has even the groups that are denied.
	if err := c.checkClusterVisible(ctx, groupCoordinators.effect); err != nil {
		gaps = append(gaps, err)
	}
	return groups, append(gaps, unloaded...)
}

// FindGroups is AllGroups for a caller that wants only some. Without gaps, a name that is not listed is known not to exist.
func (c *Client) FindGroups(ctx context.Context, names []string) (groups []Group, gaps []error) {
	var behind []error
	offsetsTopics, topicErr := c.Topics(ctx, []string{store.OffsetsTopic})
	if len(offsetsTopics) == 1 { // a group that is named needs no right on that topic
		behind = c.awaitCaughtUp(ctx, offsetsTopics[0], names)
	}
	groups, gaps = c.listGroups(ctx)
	absent := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.ContainsFunc(groups, func(g Group) bool { return g.Name == name })
	})
	if len(absent) == 0 {
		return groups, behind
	}
	if errors.Is(topicErr, kerr.UnknownTopicOrPartition) {
		return groups, gaps // to look for a coordinator would create the topic
	}
	codes, err := groupCoordinators.describe(ctx, c, c.kafka, absent)
	for _, name := range absent {
		if failed := cmp.Or(refusal(codes[name], nil), err); failed != nil {
			gaps = append(gaps, c.groupError(ctx, name, failed))
		}
	}
	return groups, append(gaps, behind...)
}

func (c *Client) groupError(ctx context.Context, group string, err error) error {
	// Kafka 4 does not describe a group whose members read a hidden topic, and does not say which.
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return cannotDescribe(fmt.Sprintf("the members of group %q read a hidden topic", group), kmsg.ACLResourceTypeTopic, "*")
	}
	if errors.Is(err, kerr.GroupAuthorizationFailed) || errors.As(err, new(*kadm.AuthError)) {
		return cannotDescribe("a group is hidden", kmsg.ACLResourceTypeGroup, group)
	}
	return fmt.Errorf("group %q: %w", group, c.explain(ctx, err))
}

func (c *Client) listGroups(ctx context.Context) (groups []Group, unseen []error) {
	bounded, cancel := c.bound(ctx)
	defer cancel()
	listed, err := kadm.NewClient(c.kafka).ListGroups(bounded)
	if partly, ok := errors.AsType[*kadm.ShardErrors](err); ok {
		for _, shard := range partly.Errs {
			unseen = append(unseen, fmt.Errorf("the groups of broker %d: %w", shard.Broker.NodeID, c.explain(bounded, shard.Err)))
		}
	} else if err != nil {
		unseen = append(unseen, fmt.Errorf("the list of groups: %w", c.explain(bounded, err)))
	}
	for _, g := range listed.Sorted() {
		groups = append(
			groups,
			Group{
				Name:         g.Group,
				State:        g.State,
				ProtocolType: g.ProtocolType,
				Protocol:     cmp.Or(coordinator.Protocol(strings.ToLower(g.GroupType)), coordinator.Classic),
			},
		)
	}
	return groups, unseen
}

// DescribeGroup adds a group's members and commits.
func (c *Client) DescribeGroup(ctx context.Context, g Group) (_ Group, err error) {
	bounded, cancel := c.bound(ctx)
	defer cancel()
	if g.Members, err = c.members(bounded, &g); err != nil {
		return g, c.groupError(bounded, g.Name, err)
	}
	return c.AddPositions(ctx, g)
}

// AddPositions adds only a group's commits or progress, which Kafka tells even if its members read a hidden topic.
func (c *Client) AddPositions(ctx context.Context, g Group) (_ Group, err error) {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	if g.Protocol == coordinator.Share {
		g.Progress, err = c.shareProgress(ctx, g.Name)
	} else {
		g.Commits, err = c.commits(ctx, g.Name)
	}
	if err != nil {
		return g, c.groupError(ctx, g.Name, err)
	}
	return g, nil
}

func (c *Client) members(ctx context.Context, g *Group) (members []Member, err error) {
	admin := kadm.NewClient(c.kafka)
	switch g.Protocol {
	case coordinator.Consumer:
		described, err := admin.DescribeConsumerGroups(ctx, g.Name)
		d := described[g.Name]
		g.describe(d.State, d.AssignorName, d.Coordinator)
		g.Epoch, g.TargetEpoch = &d.Epoch, &d.AssignmentEpoch
		for _, m := range d.Members {
			member := Member{
				ID:         m.MemberID,
				Host:       m.ClientHost,
				ClientID:   m.ClientID,
				InstanceID: text(m.InstanceID),
				Epoch:      &m.MemberEpoch,
			}
			m.TargetAssignment.Each(member.assign)
			member.Target, member.Assigned = member.Assigned, nil
			m.Assignment.Each(member.assign)
			members = append(members, member)
		}
		return members, cmp.Or(err, described[g.Name].Err)
	case coordinator.Share:
		described, err := admin.DescribeShareGroups(ctx, g.Name)
		for _, m := range described[g.Name].Members {
			member := Member{ID: m.MemberID, Host: m.ClientHost, ClientID: m.ClientID}
			m.Assignment.Each(member.assign)
			members = append(members, member)
		}
		return members, cmp.Or(err, described[g.Name].Err)
	case coordinator.Streams:
		return c.streamsMembers(ctx, g.Name)
	}
	described, err := admin.DescribeGroups(ctx, g.Name)
	d := described[g.Name]
	g.describe(d.State, d.Protocol, d.Coordinator)
	for _, m := range d.Members {
		member := Member{ID: m.MemberID, Host: m.ClientHost, ClientID: m.ClientID, InstanceID: text(m.InstanceID)}
		if assignment, isConsumer := m.Assigned.AsConsumer(); isConsumer {
			for _, topic := range assignment.Topics {
				for _, partition := range topic.Partitions {
					member.assign(topic.Topic, partition)
				}
			}
		}
		members = append(members, member)
	}
	return members, cmp.Or(err, described[g.Name].Err)
}

func (g *Group) describe(state, assignor string, coordinator kadm.BrokerDetail) {
	g.State, g.Assignor, g.CoordinatorID = state, assignor, coordinator.NodeID
	g.Coordinator = fmt.Sprintf("%s:%d", coordinator.Host, coordinator.Port)
}

func (m *Member) assign(topic string, partition int32) {
	m.Assigned = append(m.Assigned, store.TopicPartition{Topic: topic, Partition: partition})
}

func (c *Client) streamsMembers(ctx context.Context, group string) (members []Member, err error) {
	found := kadm.NewClient(c.kafka).FindGroupCoordinators(ctx, group)[group]
	if found.Err != nil {
		return nil, found.Err
	}
	response, err := (&kmsg.StreamsGroupDescribeRequest{Groups: []string{group}}).RequestWith(ctx, c.broker(found.NodeID))
	if err != nil {
		return nil, err
	}
	described, err := only(response.Groups)
	for _, m := range described.Members {
		members = append(members, Member{ID: m.MemberID, Host: m.ClientHost, ClientID: m.ClientID})
	}
	return members, cmp.Or(err, refusal(described.ErrorCode, described.ErrorMessage))
}

func (c *Client) commits(ctx context.Context, group string) (map[store.TopicPartition]coordinator.Commit, error) {
	fetched, err := kadm.NewClient(c.kafka).FetchOffsets(ctx, group)
	commits := map[store.TopicPartition]coordinator.Commit{}
	for _, o := range fetched.Sorted() {
		err = cmp.Or(err, o.Err)
		if o.Err == nil {
			commits[store.TopicPartition{Topic: o.Topic, Partition: o.Partition}] = coordinator.Commit{
				Offset: record.Offset(o.At), LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata, Time: record.NoTimestamp,
			}
		}
	}
	return commits, err
}

// Commit moves a group that has no members. Along with an error it returns the partitions that did move.
func (c *Client) Commit(
	ctx context.Context,
	group string,
	offsets map[store.TopicPartition]record.Offset,
) ([]store.TopicPartition, error) {
	commits := map[store.TopicPartition]coordinator.Commit{}
	for tp, offset := range offsets {
		commits[tp] = coordinator.Commit{Offset: offset}
	}
	return c.CommitWithMetadata(ctx, group, commits)
}

// CommitWithMetadata is Commit with the metadata that a consumer stores with each offset.
func (c *Client) CommitWithMetadata(
	ctx context.Context,
	group string,
	commits map[store.TopicPartition]coordinator.Commit,
) ([]store.TopicPartition, error) {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	wanted := kadm.Offsets{}
	for tp, commit := range commits {
		wanted.Add(
			kadm.Offset{
				Topic:       tp.Topic,
				Partition:   tp.Partition,
				At:          int64(commit.Offset),
				LeaderEpoch: -1,
				Metadata:    commit.Metadata,
			},
		)
	}
	answers, err := kadm.NewClient(c.kafka).CommitOffsets(ctx, group, wanted)
	if err != nil {
		return nil, fmt.Errorf("group %q: %w", group, c.explain(ctx, err))
	}
	var moved []store.TopicPartition
	var errs []error
	for _, answer := range answers.Sorted() {
		tp := store.TopicPartition{Topic: answer.Topic, Partition: answer.Partition}
		switch {
		case errors.Is(answer.Err, kerr.UnknownMemberID):
			return nil, fmt.Errorf("group %q has gained a member; stop its consumers first", group)
		case answer.Err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", tp, answer.Err))
		default:
			moved = append(moved, tp)
		}
	}
	return moved, errors.Join(errs...)
}

// DeleteGroup deletes a group that has no members, with its commits. A group that is
// already gone counts as deleted, since the client repeats a request whose answer was lost.
func (c *Client) DeleteGroup(ctx context.Context, group string) error {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	if _, err := kadm.NewClient(c.kafka).DeleteGroup(ctx, group); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("group %q: %w", group, c.explain(ctx, err))
	}
	return nil
}

// DeleteCommits deletes a group's commits on topics that its members do not read.
func (c *Client) DeleteCommits(ctx context.Context, group string, partitions []store.TopicPartition) error {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	var wanted kadm.TopicsSet
	for _, tp := range partitions {
		wanted.Add(tp.Topic, tp.Partition)
	}
	answers, err := kadm.NewClient(c.kafka).DeleteOffsets(ctx, group, wanted)
	if err = cmp.Or(err, answers.Error()); err != nil {
		return fmt.Errorf("group %q: %w", group, c.explain(ctx, err))
	}
	return nil
}
