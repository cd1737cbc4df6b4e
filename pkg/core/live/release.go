package live

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"kdir/pkg/core/config"
	"kdir/store/kraft"
)

// Release is the Kafka that a broker runs.
type Release struct {
	// Name is a minor release, such as "4.4". It is a phrase if the broker matches none.
	Name string
	// MetadataVersion is the cluster's level of metadata.version, or 0 under ZooKeeper.
	MetadataVersion int16
}

// Release asks a broker. No request has the release in it, but each release supports
// another metadata.version. A broker under ZooKeeper is recognized by its requests.
func (c *Client) Release(ctx context.Context, broker int32) (Release, error) {
	versions, err := ask[*kmsg.ApiVersionsResponse](ctx, c, c.broker(broker), versionsRequest())
	if err != nil {
		return Release{}, err
	}
	var release Release
	for _, feature := range versions.FinalizedFeatures {
		if feature.Name == kraft.FeatureMetadataVersion {
			release.MetadataVersion = feature.MaxVersionLevel
		}
	}
	for _, feature := range versions.SupportedFeatures {
		if feature.Name == kraft.FeatureMetadataVersion {
			release.Name = config.ReleaseOf(feature.MaxVersion)
			return release, nil
		}
	}
	release.Name = strings.TrimPrefix(kversion.FromApiVersionsResponse(versions).VersionGuess(), "v")
	return release, nil
}
