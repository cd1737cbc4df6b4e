package clients

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
)

// keeper is where the settings are: in a node's metadata, or in a running cluster.
type keeper interface {
	Quotas(context.Context) (map[kraft.QuotaEntity]map[string]float64, error)
	Credentials(context.Context) (map[kraft.Credential]int32, error)
	ResourceNames(context.Context, kraft.ResourceType) ([]string, error)
	ResourceConfigs(context.Context, kraft.Resource) ([]config.Value, error)
	// validate says why apply would refuse, and changes nothing.
	validate(context.Context, *Plan) error
	apply(context.Context, *Plan, *store.Writer, time.Time) error
}

func keeperOf(v *view.View) (keeper, error) {
	if v.Live() {
		return cluster{v.Client}, nil
	}
	metadata, err := v.Node().Metadata()
	if err != nil {
		return nil, err
	}
	return disk{v.Node(), metadata.Image}, nil
}

type cluster struct{ *live.Client }

func (c cluster) validate(ctx context.Context, p *Plan) error { return c.send(ctx, p, true) }

func (c cluster) apply(ctx context.Context, p *Plan, _ *store.Writer, _ time.Time) error {
	if err := c.send(ctx, p, false); err != nil {
		return err
	}
	// A broker learns of the change a moment after the controller, and a script's next line can come sooner.
	const maxSettle = 3 * time.Second
	for began := time.Now(); time.Since(began) < maxSettle && !p.shown(ctx); {
		if !live.Pause(ctx, 10*time.Millisecond) {
			break
		}
	}
	return nil
}

func (c cluster) send(ctx context.Context, p *Plan, validateOnly bool) (err error) {
	if len(p.quotas) > 0 {
		err = c.AlterQuotas(ctx, p.quotas, validateOnly)
	}
	if len(p.configs) > 0 {
		err = c.AlterResourceConfigs(ctx, p.resource(), p.configs, validateOnly)
	}
	for i := 0; err == nil && !validateOnly && i < len(p.credentials); i++ {
		err = c.AlterCredential(ctx, &p.credentials[i].CredentialRecord, p.credentials[i].saltedPassword)
	}
	if errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.InvalidRequest) {
		return failure.Invalid("%s: %w", p.subject, err)
	}
	return err
}

type disk struct {
	node  *store.Node
	image *kraft.Image
}

func (d disk) Quotas(context.Context) (map[kraft.QuotaEntity]map[string]float64, error) {
	return d.image.Quotas, nil
}

func (d disk) Credentials(context.Context) (map[kraft.Credential]int32, error) {
	return d.image.Credentials, nil
}

func (d disk) ResourceNames(_ context.Context, kind kraft.ResourceType) (names []string, _ error) {
	for r := range d.image.OtherConfigs {
		if r.Type == kind {
			names = append(names, r.Name)
		}
	}
	return names, nil
}

// ResourceConfigs knows only those that are set.
func (d disk) ResourceConfigs(_ context.Context, r kraft.Resource) (values []config.Value, _ error) {
	if r.Type == live.ResourceLogger {
		return nil, errors.New("only a running broker has log levels; pass --bootstrap-server")
	}
	set, source := d.image.OtherConfigs[r], ownSources[r.Type]
	for _, key := range slices.Sorted(maps.Keys(set)) {
		v := config.Value{
			Name:     key,
			Value:    set[key],
			Source:   source,
			Synonyms: []config.Synonym{{Key: key, Value: set[key], Source: source}},
		}
		if r.Type == kraft.ResourceGroup {
			v.Synonyms = append(v.Synonyms, groupDefaults(key, d.node.Static.Values)...)
		}
		values = append(values, v)
	}
	return values, nil
}

var ownSources = map[kraft.ResourceType]config.Source{
	kraft.ResourceGroup:         "DYNAMIC_GROUP_CONFIG",
	kraft.ResourceClientMetrics: "DYNAMIC_CLIENT_METRICS_CONFIG",
	live.ResourceLogger:         "DYNAMIC_BROKER_LOGGER_CONFIG",
}

func (d disk) validate(_ context.Context, p *Plan) error {
	err := d.node.CheckMetadataWritable()
	switch ip := p.subject.entity().IP; {
	case err != nil:
		return err
	case ip.Present && !ip.Default && net.ParseIP(ip.Name) == nil:
		return failure.Invalid("%.80q is not an IP address", ip.Name)
	case len(p.credentials) > 0 && d.image.MetadataVersion() < kraft.LevelSCRAM:
		return errors.New("KRaft keeps SCRAM credentials only from metadata.version 3.5-IV2 on; upgrade it with kafka-features")
	}
	for _, key := range slices.Sorted(maps.Keys(p.configs)) {
		if value := p.configs[key]; value != nil {
			err = cmp.Or(err, d.checkConfig(p.subject.Types[0], key, *value))
		}
	}
	return err
}

func (d disk) apply(_ context.Context, p *Plan, w *store.Writer, now time.Time) error {
	var records []kraft.Encodable
	for _, q := range p.quotas {
		records = append(records, q)
	}
	for _, c := range p.credentials {
		records = append(records, &c.CredentialRecord)
	}
	for _, key := range slices.Sorted(maps.Keys(p.configs)) {
		records = append(records,
			&kraft.ConfigRecord{Resource: p.resource().Type, Name: p.resource().Name, Key: key, Value: p.configs[key]})
	}
	return w.AppendMetadata(now, records)
}
