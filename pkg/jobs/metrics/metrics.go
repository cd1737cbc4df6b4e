// Package metrics turns facts into gauges in Prometheus's text format.
// A fact that is unknown has no sample.
package metrics

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/store"
)

type sample = view.Fact[float64]

// gauge is one metric of a partition, a dir or a whole snapshot.
type gauge[T any] struct {
	name, help string
	of         func(*T) sample
}

func number(f view.Fact[int64]) sample { return sample{Value: float64(f.Value), Known: f.Known} }

func oneIf(holds bool) sample {
	if holds {
		return view.Known(1.0)
	}
	return view.Known(0.0)
}

func partitionGauges(nowMillis int64) []gauge[view.Replica] {
	type p = *view.Replica
	return []gauge[view.Replica]{
		{"kdir_log_size_bytes", "Bytes of record batches, as Kafka's Size.", func(p p) sample { return number(p.SizeBytes) }},
		{"kdir_log_segments", "Segments, as Kafka's NumLogSegments.", func(p p) sample { return number(p.Segments) }},
		{"kdir_log_start_offset", "First offset that can be read.", func(p p) sample { return number(p.StartOffset) }},
		{"kdir_log_end_offset", "Next offset to be written.", func(p p) sample { return number(p.EndOffset) }},
		{"kdir_log_oldest_record_age_seconds", "Age of the first record, by its timestamp.", func(p p) sample {
			return sample{Value: float64(nowMillis-p.Oldest.Value) / 1000, Known: p.Oldest.Known}
		}},
		{
			"kdir_log_local_start_offset",
			"First offset of a tiered log that is on the broker's disk.",
			func(p p) sample { return number(tierOf(p).LocalStart) },
		},
		{
			"kdir_log_remote_bytes",
			"Bytes of a tiered log in remote storage, which its replicas share.",
			func(p p) sample { return number(tierOf(p).RemoteBytes) },
		},
		{
			"kdir_log_upload_lag_bytes",
			"Bytes of a tiered log that are not uploaded, its active segment among them.",
			func(p p) sample { return number(tierOf(p).LagBytes) },
		},
		{"kdir_log_overdue_bytes", "Bytes that retention would delete now.", func(p p) sample { return number(p.OverdueBytes) }},
		{
			"kdir_log_dirty_ratio",
			"Share of a compacted log's closed segments that is not compacted yet, without those that wait out min.compaction.lag.ms.",
			func(p p) sample { return p.DirtyRatio },
		},
		{
			"kdir_log_min_dirty_ratio",
			"The log's min.cleanable.dirty.ratio, above which the cleaner takes it.",
			func(p p) sample { return p.MinDirtyRatio },
		},
	}
}

// tierOf is unknown for a replica that is out of sync: a cluster tells only of the leader's.
func tierOf(p *view.Replica) *view.Tier {
	if p.Tier == nil || !p.EndOffset.Known {
		return &view.Tier{}
	}
	return p.Tier
}

func dirGauges() []gauge[view.Dir] {
	type d = *view.Dir
	return []gauge[view.Dir]{
		{
			"kdir_dir_free_bytes",
			"Space on the dir's volume that the broker may use.",
			func(d d) sample { return number(d.FreeBytes) },
		},
		{"kdir_dir_total_bytes", "Size of the dir's volume.", func(d d) sample { return number(d.TotalBytes) }},
		{
			"kdir_dir_leftover_bytes",
			"Space held by stray, deleted and half-moved files.",
			func(d d) sample { return number(d.LeftoverBytes()) },
		},
		{
			"kdir_dir_in_use",
			"1 while a process holds the dir's lock.",
			func(d d) sample { return oneIf(d.State == store.Running) },
		},
		{
			"kdir_dir_offline",
			"1 if the broker has given the dir up, or its disk is not mounted.",
			func(d d) sample { return oneIf(d.Offline) },
		},
	}
}

func snapshotGauges() []gauge[view.Snapshot] {
	type s = *view.Snapshot
	return []gauge[view.Snapshot]{
		{
			"kdir_read_problems",
			"Things that could not be read; their samples are missing.",
			func(s s) sample { return view.Known(float64(len(s.Gaps))) },
		},
		{
			"kdir_read_timestamp_seconds",
			"When these metrics were read.",
			func(s s) sample { return view.Known(float64(s.Time.Unix())) },
		},
	}
}

// Set is the result of `metrics`.
type Set struct {
	families []*dto.MetricFamily
}

// New computes the gauges from a snapshot that has its Backlog.
func New(snapshot *view.Snapshot) *Set {
	set := &Set{}
	place := func(dir string, broker view.Fact[int32]) []string {
		if !broker.Known {
			return []string{"dir", dir}
		}
		return []string{"broker", ui.Int(broker.Value), "dir", dir}
	}
	addGauges(set, partitionGauges(snapshot.Time.UnixMilli()), snapshot.Partitions, func(p *view.Replica) []string {
		return append(place(p.Dir, p.Broker), "partition", ui.Int(p.Partition), "topic", p.Topic)
	})
	addGauges(set, dirGauges(), snapshot.Dirs, func(d *view.Dir) []string { return place(d.Path, d.Broker) })
	set.addHealth(snapshot)
	addGauges(set, snapshotGauges(), []view.Snapshot{*snapshot}, func(*view.Snapshot) []string { return nil })
	return set
}

func addGauges[T any](set *Set, gauges []gauge[T], items []T, namesAndValues func(*T) []string) {
	labels := make([][]*dto.LabelPair, len(items))
	for i := range items {
		for pair := range slices.Chunk(namesAndValues(&items[i]), 2) {
			labels[i] = append(labels[i], &dto.LabelPair{Name: &pair[0], Value: new(ui.Escape(pair[1]))})
		}
	}
	for _, g := range gauges {
		family := &dto.MetricFamily{Name: &g.name, Help: &g.help, Type: dto.MetricType_GAUGE.Enum()}
		for i := range items {
			if value := g.of(&items[i]); value.Known {
				family.Metric = append(family.Metric, &dto.Metric{Label: labels[i], Gauge: &dto.Gauge{Value: &value.Value}})
			}
		}
		if len(family.Metric) > 0 {
			set.families = append(set.families, family)
		}
	}
}

// WriteText writes Prometheus's text format.
func (s *Set) WriteText(w io.Writer) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	for _, family := range s.families {
		if _, err := expfmt.MetricFamilyToText(buffered, family); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// WriteFile replaces path in one step, so that node_exporter never reads half of it.
func (s *Set) WriteFile(path string) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, so it cannot be replaced: name one such as kdir.prom", path)
	}
	// node_exporter reads only names that end in .prom.
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	if err = errors.Join(s.WriteText(file), file.Chmod(0o644), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Join(err, os.Remove(file.Name())))
	}
	return nil
}

// Listing is a Set for -o json.
type Listing struct {
	Metrics []Sample `json:"metrics"`
}

// Sample is one line of the text format.
type Sample struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	Value  float64           `json:"value"`
}

// List returns every sample.
func (s *Set) List() Listing {
	var listing Listing
	for _, family := range s.families {
		for _, metric := range family.Metric {
			labels := map[string]string{}
			for _, label := range metric.Label {
				labels[label.GetName()] = label.GetValue()
			}
			listing.Metrics = append(listing.Metrics, Sample{family.GetName(), labels, metric.Gauge.GetValue()})
		}
	}
	return listing
}
