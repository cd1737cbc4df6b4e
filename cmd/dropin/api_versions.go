package dropin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
)

// BrokerAPIVersions is the grammar of kafka-broker-api-versions.
func BrokerAPIVersions() Tool { return Tool{Name: "kafka-broker-api-versions"} }

// BrokerAPIVersionsJob reads a command line of kafka-broker-api-versions.
func BrokerAPIVersionsJob(Line) (Job, error) {
	return Job{Finish: unchanged, Patience: Patience{TriesOnce: true}, Read: listAPIVersions}, nil
}

// listAPIVersions succeeds even if a broker fails, as Kafka's tool does: one broker's health check must not fail for another.
func listAPIVersions(ctx context.Context, v *view.View) (ui.Result, error) {
	brokers, err := v.Client.APIVersions(ctx)
	if err != nil {
		return nil, err
	} else if len(brokers) == 0 {
		return nil, errors.New("the cluster lists no broker as alive")
	}
	out := &text{}
	for _, b := range brokers {
		rack := "null"
		if b.Rack != nil {
			rack = *b.Rack
		}
		fmt.Fprint(out, ui.Escape(fmt.Sprintf("%s:%d (id: %d rack: %s isFenced: false) -> ", b.Host, b.Port, b.ID, rack)))
		if b.Err != nil {
			fmt.Fprintln(out, "ERROR:", ui.Escape(failure.Text(b.Err)))
		} else {
			fmt.Fprintf(out, "(\n\t%s\n)\n", strings.Join(describeAPIs(b.Versions), ",\n\t"))
		}
	}
	return out, nil
}

// describeAPIs has a line for each request that the broker takes, or that a client might miss.
func describeAPIs(served map[int16]live.VersionRange) (lines []string) {
	known := knownAPIs()
	keys := slices.Collect(maps.Keys(served))
	for key, api := range known {
		if api.forClients {
			keys = append(keys, key)
		}
	}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		versions, isServed := served[key]
		api, isKnown := known[key]
		span := fmt.Sprintf("%d to %d", versions.Min, versions.Max)
		if versions.Min == versions.Max {
			span = ui.Int(versions.Min)
		}
		switch {
		case !isServed:
			span = "UNSUPPORTED"
		case !isKnown:
			api.name = "UNKNOWN"
		case api.newest < versions.Min:
			span += " [unusable: node too new]"
		case versions.Max < api.oldest:
			span += " [unusable: node too old]"
		default:
			span += fmt.Sprintf(" [usable: %d]", min(api.newest, versions.Max))
		}
		lines = append(lines, fmt.Sprintf("%s(%d): %s", api.name, key, span))
	}
	return lines
}
