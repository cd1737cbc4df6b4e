package live

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
)

// VersionRange is the versions of one request that a broker takes, both ends included.
type VersionRange struct{ Min, Max int16 }

// BrokerAPIs is the requests that one broker takes, by their keys.
type BrokerAPIs struct {
	ID       int32
	Host     string
	Port     int32
	Rack     *string
	Versions map[int16]VersionRange
	// Err says why the broker did not answer.
	Err error
}

// APIVersions asks each broker that is up, at the address that it advertises. The result is sorted by id.
func (c *Client) APIVersions(ctx context.Context) ([]BrokerAPIs, error) {
	metadata, err := ask[*kmsg.MetadataResponse](ctx, c, c.kafka, metadataOf(nil))
	if err != nil {
		return nil, err
	}
	brokers, _ := store.TryEach(metadata.Brokers, func(b kmsg.MetadataResponseBroker) (BrokerAPIs, error) {
		broker := BrokerAPIs{ID: b.NodeID, Host: b.Host, Port: b.Port, Rack: b.Rack, Versions: map[int16]VersionRange{}}
		answer, err := ask[*kmsg.ApiVersionsResponse](ctx, c, c.kafka.Broker(int(b.NodeID)), versionsRequest())
		if broker.Err = err; err == nil {
			broker.Err = refusal(answer.ErrorCode, nil)
			for _, api := range answer.ApiKeys {
				broker.Versions[api.ApiKey] = VersionRange{api.MinVersion, api.MaxVersion}
			}
		}
		return broker, nil
	})
	slices.SortFunc(brokers, func(a, b BrokerAPIs) int { return cmp.Compare(a.ID, b.ID) })
	return brokers, ctx.Err()
}
