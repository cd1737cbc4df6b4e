package live

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/core/config"
	"kdir/store/kraft"
)

// Quotas returns every client quota.
func (c *Client) Quotas(ctx context.Context) (map[kraft.QuotaEntity]map[string]float64, error) {
	response, err := ask[*kmsg.DescribeClientQuotasResponse](ctx, c, c.home, &kmsg.DescribeClientQuotasRequest{})
	if err != nil {
		return nil, err
	}
	quotas := map[kraft.QuotaEntity]map[string]float64{}
	for _, entry := range response.Entries {
		var entity kraft.QuotaEntity
		for _, part := range entry.Entity {
			entity.Set(part.Type, part.Name)
		}
		for _, v := range entry.Values {
			if quotas[entity] == nil {
				quotas[entity] = map[string]float64{}
			}
			quotas[entity][v.Key] = v.Value
		}
	}
	return quotas, refusal(response.ErrorCode, response.ErrorMessage)
}

// AlterQuotas changes quotas, which must all be of one entity.
func (c *Client) AlterQuotas(ctx context.Context, changes []*kraft.QuotaRecord, validateOnly bool) error {
	var entry kmsg.AlterClientQuotasRequestEntry
	for kind, name := range changes[0].Entity.All() {
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
	}
	for _, q := range changes {
		entry.Ops = append(entry.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: q.Key, Value: q.Value, Remove: q.Remove})
	}
	request := &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}, ValidateOnly: validateOnly}
	response, err := ask[*kmsg.AlterClientQuotasResponse](ctx, c, c.home, request)
	if err != nil {
		return err
	}
	answer, err := only(response.Entries)
	return cmp.Or(err, refusal(answer.ErrorCode, answer.ErrorMessage))
}

// Credentials returns the iterations of every SCRAM credential.
func (c *Client) Credentials(ctx context.Context) (map[kraft.Credential]int32, error) {
	response, err := ask[*kmsg.DescribeUserSCRAMCredentialsResponse](ctx, c, c.home, &kmsg.DescribeUserSCRAMCredentialsRequest{})
	if err != nil {
		return nil, err
	}
	credentials := map[kraft.Credential]int32{}
	for _, user := range response.Results {
		for _, info := range user.CredentialInfos {
			credentials[kraft.Credential{User: user.User, Mechanism: info.Mechanism}] = info.Iterations
		}
	}
	return credentials, refusal(response.ErrorCode, response.ErrorMessage)
}

// AlterCredential sets a credential or, with no iterations, removes it.
func (c *Client) AlterCredential(ctx context.Context, credential *kraft.CredentialRecord, saltedPassword []byte) error {
	request := &kmsg.AlterUserSCRAMCredentialsRequest{}
	if credential.Iterations == 0 {
		request.Deletions = []kmsg.AlterUserSCRAMCredentialsRequestDeletion{
			{Name: credential.User, Mechanism: credential.Mechanism},
		}
	} else {
		request.Upsertions = []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{
				Name:           credential.User,
				Mechanism:      credential.Mechanism,
				Iterations:     credential.Iterations,
				Salt:           credential.Salt,
				SaltedPassword: saltedPassword,
			},
		}
	}
	response, err := askController(ctx, c, request, func(r *kmsg.AlterUserSCRAMCredentialsResponse) int16 {
		answer, _ := only(r.Results)
		return answer.ErrorCode
	})
	if err != nil {
		return err
	}
	answer, err := only(response.Results)
	return cmp.Or(err, refusal(answer.ErrorCode, answer.ErrorMessage))
}

// ResourceLogger is the log levels of the broker that a resource's name gives. They are kept in no metadata.
const ResourceLogger kraft.ResourceType = 8

func (c *Client) brokerFor(r kraft.Resource) (kmsg.Requestor, error) {
	if r.Type != ResourceLogger {
		return c.home, nil
	}
	id, err := strconv.ParseInt(r.Name, 10, 32)
	if err = cmp.Or(err, c.checkUp(int32(id))); err != nil {
		return nil, fmt.Errorf("broker %s: %w", r.Name, err)
	}
	return c.broker(int32(id)), nil
}

// ResourceConfigs returns every config of a group, a metrics subscription or a broker's loggers, sorted.
func (c *Client) ResourceConfigs(ctx context.Context, r kraft.Resource) ([]config.Value, error) {
	owner, err := c.brokerFor(r)
	if err != nil {
		return nil, err
	}
	described, err := c.describeConfigs(ctx, owner, kmsg.ConfigResourceType(r.Type), []string{r.Name}, nil, true)
	return described[r.Name], err
}

// AlterResourceConfigs sets configs, or deletes those that are nil.
func (c *Client) AlterResourceConfigs(
	ctx context.Context,
	r kraft.Resource,
	changes map[string]*string,
	validateOnly bool,
) error {
	owner, err := c.brokerFor(r)
	if err != nil {
		return err
	}
	return c.alterConfigs(ctx, owner,
		kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceType(r.Type), ResourceName: r.Name},
		changes, validateOnly)
}

// ResourceNames lists the resources of a type that have configs. Before Kafka 4.1 a broker lists only metrics subscriptions.
func (c *Client) ResourceNames(ctx context.Context, kind kraft.ResourceType) (names []string, _ error) {
	response, err := ask[*kmsg.ListConfigResourcesResponse](ctx, c, c.home,
		&kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kind)}})
	if err != nil {
		return nil, err
	}
	for _, r := range response.ConfigResources {
		if response.Version > 0 || kind == kraft.ResourceClientMetrics {
			names = append(names, r.Name)
		}
	}
	return names, refusal(response.ErrorCode, nil)
}
