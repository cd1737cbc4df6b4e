package capacity

import (
	"math"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/store/storetest/property"
)

func drawWhatIf(t *rapid.T, most int64) WhatIf {
	amount := func(name string) int64 { return rapid.Int64Range(0, most).Draw(t, name) }
	count := func(name string) int64 { return rapid.Int64Range(1, min(most/1e12, math.MaxInt32)).Draw(t, name) }
	return WhatIf{
		Cluster: Cluster{
			OverheadPercent: float64(rapid.IntRange(0, 200).Draw(t, "overhead")),
			DiskBytes:       view.Known(amount("disk")),
		},
		Partitions:        count("partitions"),
		ReplicationFactor: count("factor"),
		DailyIngest:       view.Known(amount("ingest")),
		Configs: map[string]string{
			config.RetentionBytes: strconv.FormatInt(amount("bytes")-1, 10),
			config.RetentionMs:    strconv.FormatInt(amount("millis")-1, 10),
		},
	}
}

func TestNoInputWraps(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		c, err := Calculate(drawWhatIf(t, math.MaxInt64))
		if err != nil {
			if !failure.IsInvalid(err) {
				t.Fatal(err)
			}
			return
		}
		if min(c.SizeBound.Value, c.TimeBound.Value, c.Fit.RetentionMs.Value, c.Fit.SafeRetentionBytes.Value) < 0 ||
			c.Required.Value < c.bound().Value || c.Peak.Value < c.Required.Value {
			t.Fatalf("%+v, %+v", c.Need, c.Fit)
		}
	})
}

func TestTheSafeRetentionFitsTheDisk(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		whatIf := drawWhatIf(t, 1e14)
		whatIf.Configs = nil
		c, err := Calculate(whatIf)
		if err != nil {
			t.Fatal(err)
		}
		for key, limit := range map[string]Amount{config.RetentionMs: c.Fit.SafeRetentionMs, config.RetentionBytes: c.Fit.SafeRetentionBytes} {
			whatIf.Configs = map[string]string{key: strconv.FormatInt(limit.Value, 10)}
			if planned, err := Calculate(whatIf); limit.Known && (err != nil || planned.Peak.Value > whatIf.DiskBytes.Value) {
				t.Fatalf("%s=%d gives %+v, %v", key, limit.Value, planned, err)
			}
		}
	})
}

func TestWithOneLostOnlyWhatCanMoveMoves(t *testing.T) {
	all := Need{Required: view.Known(90 * gb), Peak: view.Known(90 * gb)}
	if got := all.share(3, all).PeakOneLost; got.Value != 30*gb {
		t.Errorf("three replicas on three brokers: %v", got)
	}
	if got := all.share(3, Need{}).PeakOneLost; got.Value != 45*gb {
		t.Errorf("replicas that can all move: %v", got)
	}
}
