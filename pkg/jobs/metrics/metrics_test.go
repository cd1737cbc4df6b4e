package metrics

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/retention"
	"kdir/store"
	"kdir/store/storetest"
)

func TestPrometheusReadsTheFile(t *testing.T) {
	fixture := storetest.Fixture(t, "kraft-4.4")
	logDir := filepath.Join(fixture, "a\"b\\c\n\x1b")
	if err := os.Rename(filepath.Join(fixture, "data"), logDir); err != nil {
		t.Fatal(err)
	}
	node := storetest.OK(
		store.Open(store.Options{LogDirs: []string{logDir}, ServerProperties: filepath.Join(fixture, "server.properties")}),
	)
	now := storetest.ExpectedNow(t, fixture)
	v := storetest.OK(view.New(view.Source{Nodes: store.Cluster{node}, Now: now}).WithPolicy(policy.Options{}))
	path := filepath.Join(t.TempDir(), "kdir.prom")
	if err := New(storetest.OK(v.Snapshot(t.Context(), view.Request{Topics: true, Backlog: true}))).WriteFile(path); err != nil {
		t.Fatal(err)
	}
	if entries := storetest.OK(os.ReadDir(filepath.Dir(path))); len(entries) != 1 ||
		storetest.OK(entries[0].Info()).Mode() != 0o644 {
		t.Errorf("node_exporter would find %v", entries)
	}

	parser := expfmt.NewTextParser(model.LegacyValidation)
	families := storetest.OK(parser.TextToMetricFamilies(bytes.NewReader(storetest.OK(os.ReadFile(path)))))
	sums := map[string]float64{}
	for name, family := range families {
		for _, metric := range family.Metric {
			sums[name] += metric.Gauge.GetValue()
			for _, label := range metric.Label {
				sums[name+"/"+label.GetValue()] += metric.Gauge.GetValue()
			}
		}
	}
	v.Now = now
	plan := storetest.OK(retention.Decide(t.Context(), v, removal.New(t.Context(), v, removal.Options{Now: now}), nil))
	for name, want := range map[string]float64{
		"kdir_log_size_bytes/sized": 82858, "kdir_log_segments/orders": 18, "kdir_log_end_offset/sized": 1300,
		"kdir_log_dirty_ratio/profiles": 2, "kdir_log_overdue_bytes": float64(plan.DeletedBytes),
		"kdir_log_segments/" + fixture + `/a"b\c\n\x1b`: 82,
	} {
		if sums[name] != want || want == 0 {
			t.Errorf("%s is %v, want %v", name, sums[name], want)
		}
	}
}

func TestALogThatWaitsOutItsCompactionLagIsNotDirty(t *testing.T) {
	const written, day = 1_700_000_000_000, 24 * time.Hour
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{
		{
			Name: "t",
			Configs: map[string]string{
				"cleanup.policy":            "compact",
				"min.compaction.lag.ms":     "604800000",
				"min.cleanable.dirty.ratio": "0.95",
			},
			Fill: func(log *storetest.Log) {
				log.Add(storetest.Record(written, "k", "1"))
				log.Roll()
				log.Add(storetest.Record(written, "k", "2"))
			},
		},
	}})
	node := storetest.OK(store.Open(store.Options{ServerProperties: filepath.Join(dir, "server.properties")}))
	for age, want := range map[time.Duration]float64{6 * day: 0, 8 * day: 1, -365 * day: 1} {
		v := storetest.OK(
			view.New(view.Source{Nodes: store.Cluster{node}, Now: time.UnixMilli(written).Add(age)}).WithPolicy(policy.Options{}),
		)
		got := storetest.OK(v.Snapshot(t.Context(), view.Request{Topics: true, Backlog: true})).Partitions[0]
		if got.DirtyRatio != view.Known(want) || got.MinDirtyRatio != view.Known(0.95) {
			t.Errorf("at the age %s the ratio is %v of %v, want %v", age, got.DirtyRatio, got.MinDirtyRatio, want)
		}
	}
}
