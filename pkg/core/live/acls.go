package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/core/config"
	"kdir/store/kraft"
)

// ErrNoAuthorizer means that a cluster keeps no ACLs.
var ErrNoAuthorizer = errors.New(
	"the cluster has no authorizer, so it keeps no ACLs and lets everyone do everything; set authorizer.class.name on every node",
)

const (
	// aclsPerRequest is far below the 10,000 that a controller takes.
	aclsPerRequest = 1000
	// comparisonsPerRequest bounds the work of a deletion. A controller compares each filter with every stored ACL,
	// and answers no heartbeat meanwhile. Ten million comparisons can take seconds.
	comparisonsPerRequest = 250_000
)

// deletionsPerRequest returns how many ACLs one request may delete from a cluster that stores so many.
func deletionsPerRequest(stored int) int {
	return max(1, min(aclsPerRequest, comparisonsPerRequest/max(1, stored)))
}

// AllACLs returns every ACL.
func (c *Client) AllACLs(ctx context.Context) ([]kraft.ACL, error) {
	return c.describeACLs(ctx, kmsg.ACLResourceTypeAny, "the ACLs are hidden")
}

func (c *Client) describeACLs(ctx context.Context, resource kmsg.ACLResourceType, effect string) (acls []kraft.ACL, _ error) {
	if err := c.checkClusterVisible(ctx, effect); err != nil {
		return nil, err // asked first, since a broker logs an ERROR for each DescribeAcls that it denies
	}
	response, err := ask[*kmsg.DescribeACLsResponse](ctx, c, c.home, &kmsg.DescribeACLsRequest{
		ResourceType: resource, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	if err == nil {
		err = refusal(response.ErrorCode, response.ErrorMessage)
	}
	switch {
	case errors.Is(err, kerr.SecurityDisabled):
		return nil, ErrNoAuthorizer
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return nil, cannotDescribe(effect, kmsg.ACLResourceTypeCluster)
	case err != nil:
		return nil, fmt.Errorf("%s, as the broker did not list the ACLs: %w", effect, err)
	}
	for _, r := range response.Resources {
		pattern := kraft.ACLPattern{
			ResourceType: kraft.ACLResourceType(r.ResourceType),
			ResourceName: r.ResourceName,
			PatternType:  kraft.ACLPatternType(r.ResourcePatternType),
		}
		for _, a := range r.ACLs {
			acls = append(acls, kraft.ACL{
				ACLPattern: pattern, Principal: a.Principal, Host: a.Host,
				Operation: kraft.ACLOperation(a.Operation), Permission: kraft.ACLPermission(a.PermissionType),
			})
		}
	}
	return acls, nil
}

// CheckMayAlterACLs fails if the user may not create or delete ACLs. Those requests have no mode that only validates.
func (c *Client) CheckMayAlterACLs(ctx context.Context) error {
	return c.CheckClusterRight(ctx, "the ACLs cannot be changed", kmsg.ACLOperationAlter)
}

// CreateACLs creates ACLs, in order. Along with an error it returns those that it did create.
func (c *Client) CreateACLs(ctx context.Context, acls []kraft.ACL) ([]kraft.ACL, error) {
	return sendACLs(acls, aclsPerRequest, func(part []kraft.ACL) (refusals []error, _ error) {
		request := &kmsg.CreateACLsRequest{}
		for _, a := range part {
			request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
				ResourceType: kmsg.ACLResourceType(a.ResourceType), ResourceName: a.ResourceName,
				ResourcePatternType: kmsg.ACLResourcePatternType(a.PatternType), Principal: a.Principal, Host: a.Host,
				Operation: kmsg.ACLOperation(a.Operation), PermissionType: kmsg.ACLPermissionType(a.Permission),
			})
		}
		response, err := ask[*kmsg.CreateACLsResponse](ctx, c, c.home, request)
		for i := 0; err == nil && i < len(response.Results); i++ {
			refusals = append(refusals, refusal(response.Results[i].ErrorCode, response.Results[i].ErrorMessage))
		}
		return refusals, err
	})
}

// DeleteACLs deletes exactly these ACLs, in order. Along with an error it returns those that it did delete.
// stored is how many ACLs the cluster has in all.
func (c *Client) DeleteACLs(ctx context.Context, acls []kraft.ACL, stored int) ([]kraft.ACL, error) {
	return sendACLs(acls, deletionsPerRequest(stored), func(part []kraft.ACL) (refusals []error, _ error) {
		request := &kmsg.DeleteACLsRequest{}
		for _, a := range part {
			request.Filters = append(request.Filters, kmsg.DeleteACLsRequestFilter{
				ResourceType: kmsg.ACLResourceType(a.ResourceType), ResourceName: &a.ResourceName,
				ResourcePatternType: kmsg.ACLResourcePatternType(a.PatternType), Principal: &a.Principal, Host: &a.Host,
				Operation: kmsg.ACLOperation(a.Operation), PermissionType: kmsg.ACLPermissionType(a.Permission),
			})
		}
		response, err := ask[*kmsg.DeleteACLsResponse](ctx, c, c.home, request)
		if err != nil {
			return nil, err
		}
		for _, result := range response.Results {
			refused := refusal(result.ErrorCode, result.ErrorMessage)
			for _, match := range result.MatchingACLs {
				refused = cmp.Or(refused, refusal(match.ErrorCode, match.ErrorMessage))
			}
			refusals = append(refusals, refused)
		}
		return refusals, nil
	})
}

// sendACLs stops after the first request in which anything fails. send returns one refusal, or nil, for each ACL.
func sendACLs(acls []kraft.ACL, size int, send func([]kraft.ACL) ([]error, error)) (done []kraft.ACL, _ error) {
	for part := range slices.Chunk(acls, size) {
		refusals, err := send(part)
		if err == nil && len(refusals) != len(part) {
			err = fmt.Errorf("the broker answered for %d of %d ACLs", len(refusals), len(part))
		}
		if err != nil {
			return done, err
		}
		for i, refused := range refusals {
			if refused == nil {
				done = append(done, part[i])
			}
		}
		if err := cmp.Or(refusals...); err != nil {
			return done, err
		}
	}
	return done, nil
}

// AnyBrokerConfigs returns every config of one broker that is up.
func (c *Client) AnyBrokerConfigs(ctx context.Context) ([]config.Value, error) {
	values, err := c.BrokerConfigs(ctx, c.up[0].ID)
	if errors.Is(err, kerr.ClusterAuthorizationFailed) {
		err = &MissingRightError{kmsg.ACLOperationDescribeConfigs, kmsg.ACLResourceTypeCluster, nil, "it is hidden"}
	}
	return values, err
}
