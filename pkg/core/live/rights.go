package live

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/base/ui"
	"kdir/store/kraft"
)

// MissingRightError names an ACL without which Kafka leaves things out of its answers, and gives no error.
type MissingRightError struct {
	Operation kmsg.ACLOperation
	Resource  kmsg.ACLResourceType
	// Names are those of the resources, with * after a prefix. The cluster has none.
	Names []string
	// Effect says what is unknown without the right.
	Effect string
}

func (e *MissingRightError) Error() string {
	resource := e.Resource.String()
	if len(e.Names) > 0 {
		resource += " " + ui.List(e.Names, 3)
	}
	return fmt.Sprintf("%s: this user lacks the right %s on %s", e.Effect, e.Operation, resource)
}

func cannotDescribe(effect string, resource kmsg.ACLResourceType, names ...string) error {
	return &MissingRightError{kmsg.ACLOperationDescribe, resource, names, effect}
}

// unusedName is a name, or the end of one, that no ACL is expected to spell out.
const unusedName = "~kdir"

// checkClusterVisible fails unless the user may describe the cluster.
func (c *Client) checkClusterVisible(ctx context.Context, effect string) error {
	return c.CheckClusterRight(ctx, effect, kmsg.ACLOperationDescribe)
}

// CheckClusterRight fails if the user lacks a right on the cluster.
func (c *Client) CheckClusterRight(ctx context.Context, effect string, right kmsg.ACLOperation) error {
	described, err := ask[*kmsg.DescribeClusterResponse](ctx, c, c.home,
		&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true})
	if err == nil {
		err = refusal(described.ErrorCode, described.ErrorMessage)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s, as this user's rights are unknown: %w", effect, err)
	case lacks(described.ClusterAuthorizedOperations, right):
		return &MissingRightError{right, kmsg.ACLResourceTypeCluster, nil, effect}
	}
	return nil
}

// CheckTopicRights fails if the user lacks one of some rights on a topic, which need not exist.
func (c *Client) CheckTopicRights(ctx context.Context, effect, topic string, rights ...kmsg.ACLOperation) error {
	request := metadataOf([]string{topic})
	request.IncludeTopicAuthorizedOperations = true
	metadata, err := ask[*kmsg.MetadataResponse](ctx, c, c.home, request)
	if err != nil {
		return err
	}
	told, err := only(metadata.Topics)
	// Only a user who may describe a topic learns that it is unknown, so no right at all means that the broker did not tell.
	if told.ErrorCode == kerr.UnknownTopicOrPartition.Code && told.AuthorizedOperations == 0 {
		return nil
	}
	for _, right := range rights {
		if err == nil && lacks(told.AuthorizedOperations, right) {
			return &MissingRightError{right, kmsg.ACLResourceTypeTopic, []string{topic}, effect}
		}
	}
	return err
}

// lacks reads Kafka's bit field of authorized operations.
func lacks(authorized int32, right kmsg.ACLOperation) bool {
	const notTold = math.MinInt32
	return authorized != notTold && authorized&(1<<right) == 0
}

// aclPatterns divides all names of one kind of resource into the classes that an authorizer treats alike.
// It maps one name of each class to the pattern that defines the class, so that to ask about
// each of those names is to ask about every name. It is nil if the cluster has no authorizer.
func (c *Client) aclPatterns(ctx context.Context, resource kmsg.ACLResourceType, effect string) (map[string]string, error) {
	acls, err := c.describeACLs(ctx, resource, effect)
	if errors.Is(err, ErrNoAuthorizer) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	patterns := map[string]string{unusedName: "*"}
	for _, a := range acls {
		if a.PatternType == kraft.ACLPrefixed {
			patterns[a.ResourceName+unusedName] = a.ResourceName + "*"
		} else if a.ResourceName != kraft.ACLWildcard {
			patterns[a.ResourceName] = a.ResourceName
		}
	}
	return patterns, nil
}

// deniedPatterns returns the error for the names of aclPatterns that were denied, or nil.
func deniedPatterns(effect string, resource kmsg.ACLResourceType, patterns map[string]string, denied []string) error {
	if len(denied) == 0 {
		return nil
	}
	names := make([]string, len(denied))
	for i, name := range denied {
		names[i] = patterns[name]
	}
	if slices.Sort(names); slices.Contains(names, "*") {
		names = []string{"*"}
	}
	return cannotDescribe(effect, resource, names...)
}
