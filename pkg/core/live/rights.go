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
	described, err := ask[*kmsg.DescribeClusterResponse](ctx, c, c.home, &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true})
	if err == nil {
		err = refusal(described.ErrorCode, described.ErrorMessage)
	}
	const notTold = math.MinInt32
	switch {
	case err != nil:
		return fmt.Errorf("%s, as this user's rights are unknown: %w", effect, err)
	case described.ClusterAuthorizedOperations != notTold && described.ClusterAuthorizedOperations&(1<<kmsg.ACLOperationDescribe) == 0:
		return cannotDescribe(effect, kmsg.ACLResourceTypeCluster)
	}
	return nil
}

// aclPatterns divides all names of one kind of resource into the classes that an authorizer treats alike.
// It maps one name of each class to the pattern that defines the class, so that to ask about
// each of those names is to ask about every name. It is nil if the cluster has no authorizer.
func (c *Client) aclPatterns(ctx context.Context, resource kmsg.ACLResourceType, effect string) (map[string]string, error) {
	if err := c.checkClusterVisible(ctx, effect); err != nil {
		return nil, err // asked first, since a broker logs an ERROR for each DescribeAcls that it denies
	}
	response, err := ask[*kmsg.DescribeACLsResponse](ctx, c, c.home, &kmsg.DescribeACLsRequest{
		ResourceType: resource, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	if err == nil {
		err = refusal(response.ErrorCode, response.ErrorMessage)
	}
	switch {
	case errors.Is(err, kerr.SecurityDisabled):
		return nil, nil
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return nil, cannotDescribe(effect, kmsg.ACLResourceTypeCluster)
	case err != nil:
		return nil, fmt.Errorf("%s, as the ACLs are unknown: %w", effect, err)
	}
	patterns := map[string]string{unusedName: "*"}
	for _, r := range response.Resources {
		if r.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed {
			patterns[r.ResourceName+unusedName] = r.ResourceName + "*"
		} else if r.ResourceName != "*" {
			patterns[r.ResourceName] = r.ResourceName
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
