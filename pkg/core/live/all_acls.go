package live

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/kraft"
)

// AllACLs returns every binding. A cluster without an authorizer has none.
func (c *Client) AllACLs(ctx context.Context) (acls []kraft.ACL, _ error) {
	response, err := ask[*kmsg.DescribeACLsResponse](ctx, c, c.home, &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	if err == nil {
		err = refusal(response.ErrorCode, response.ErrorMessage)
	}
	switch {
	case errors.Is(err, kerr.SecurityDisabled):
		return nil, nil
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return nil, cannotDescribe("the ACLs are hidden", kmsg.ACLResourceTypeCluster)
	case err != nil:
		return nil, fmt.Errorf("the ACLs: %w", err)
	}
	for _, r := range response.Resources {
		for _, a := range r.ACLs {
			acls = append(acls, kraft.ACL{
				ResourceType: int8(r.ResourceType), ResourceName: r.ResourceName, PatternType: int8(r.ResourcePatternType),
				Principal: a.Principal, Host: a.Host, Operation: int8(a.Operation), Permission: int8(a.PermissionType),
			})
		}
	}
	return acls, nil
}
