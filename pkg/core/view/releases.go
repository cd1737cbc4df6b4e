package view

import (
	"context"
	"errors"
	"fmt"

	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
)

// Releases is which Kafka the brokers run.
type Releases struct {
	// Brokers has a release, such as "4.4", for each broker that is up.
	Brokers map[int32]string
	// MetadataVersion is the cluster's level, or 0 under ZooKeeper and before a first start.
	MetadataVersion int16
}

// Releases asks the running brokers, or else reads what they last registered with. Along with an error it returns the others' answers.
func (v *View) Releases(ctx context.Context) (Releases, error) {
	releases := Releases{Brokers: map[int32]string{}}
	if !v.Mode.HasCluster() {
		if image := v.Image(); image != nil {
			releases.MetadataVersion = image.MetadataVersion()
			for id, b := range image.Brokers {
				if level := b.Features[kraft.FeatureMetadataVersion].Max; level > 0 && (!b.Fenced || v.node.Standalone()) {
					releases.Brokers[id] = config.ReleaseOf(level)
				}
			}
		}
		return releases, nil
	}
	brokers, err := v.brokers(ctx)
	up := live.IDsUp(brokers)
	answers, errs := store.TryEach(up, func(id int32) (live.Release, error) { return v.Client.Release(ctx, id) })
	for i, id := range up {
		if errs[i] != nil {
			err = errors.Join(err, fmt.Errorf("the release of broker %d: %w", id, errs[i]))
			continue
		}
		releases.Brokers[id] = answers[i].Name
		releases.MetadataVersion = max(releases.MetadataVersion, answers[i].MetadataVersion)
	}
	return releases, err
}
