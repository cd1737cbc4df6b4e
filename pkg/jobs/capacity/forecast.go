package capacity

import (
	"math"
	"slices"

	"kdir/pkg/core/view"
)

// Forecast says when a volume fills, if ingest stays as it is and retention trims what nothing blocks.
// It counts only the surveyed topics, and does not count on any log shrinking.
type Forecast struct {
	Dirs       []string         `json:"dirs"`
	Broker     view.Fact[int32] `json:"broker"`
	TotalBytes int64            `json:"total_bytes"`
	FreeBytes  int64            `json:"free_bytes"`
	// DailyGrowth is today's, from the logs that are still under their limits.
	DailyGrowth Amount `json:"daily_growth_bytes"`
	// DaysUntilFull is null if the volume never fills, or if DailyGrowth is null.
	DaysUntilFull view.Fact[float64] `json:"days_until_full"`

	volume uint64
	logs   []growth
	// blocked is a topic that has no bound because its retention is blocked, and unmeasured one whose ingest is unknown too.
	blocked, unmeasured string
}

// growth is a log that gains daily bytes until it has used up its room, which may be infinite.
type growth struct{ daily, room float64 }

func (s *Survey) forecast(snapshot *view.Snapshot) []Forecast {
	type place struct {
		broker view.Fact[int32]
		dir    string
	}
	var volumes []Forecast
	volumeOf := map[place]int{}
	for _, dir := range snapshot.Dirs {
		if !dir.FreeBytes.Known {
			continue
		}
		at := slices.IndexFunc(volumes, func(f Forecast) bool { return f.Broker == dir.Broker && f.volume == dir.Volume })
		if at < 0 {
			at = len(volumes)
			volumes = append(
				volumes,
				Forecast{
					Broker:     dir.Broker,
					volume:     dir.Volume,
					TotalBytes: dir.TotalBytes.Value,
					FreeBytes:  dir.FreeBytes.Value,
				},
			)
			volumes[at].resize(s.whatIf.DiskBytes, snapshot)
		}
		volumes[at].Dirs, volumeOf[place{dir.Broker, dir.Path}] = append(volumes[at].Dirs, dir.Path), at
	}
	for i := range s.Topics {
		t := &s.Topics[i]
		for j := range t.replicas {
			p := &t.replicas[j]
			at, found := volumeOf[place{p.Broker, p.Dir}]
			if found && t.Unbounded == Blocked {
				volumes[at].blocked = t.Name
			}
			switch {
			case found && t.DailyIngest.Known:
				volumes[at].logs = append(volumes[at].logs, t.growthOf(j, s.Node != nil))
			case found && t.Unbounded == Blocked:
				volumes[at].unmeasured = t.Name
			}
		}
	}
	for i := range volumes {
		volumes[i].solve()
	}
	return volumes
}

// resize pretends that the volume has another size, and holds nothing but its logs.
func (f *Forecast) resize(disk Amount, snapshot *view.Snapshot) {
	if !disk.Known {
		return
	}
	f.TotalBytes, f.FreeBytes = disk.Value, disk.Value
	for _, dir := range snapshot.Dirs {
		if dir.Broker == f.Broker && dir.Volume == f.volume {
			total := view.Sum(snapshot.In(&dir))
			f.FreeBytes = max(0, f.FreeBytes-max(total.DiskBytes.Value, total.SizeBytes.Value)-dir.MetadataBytes.Value)
		}
	}
}

// growthOf models one replica. If a what-if gives the node more replicas, each present one stands for several.
func (t *TopicPlan) growthOf(replica int, oneNode bool) growth {
	daily := float64(t.DailyIngest.Value) / float64(t.Partitions)
	stands := 1.0
	if oneNode {
		stands = float64(t.nodeReplicas) / float64(len(t.replicas))
	}
	if stands == 1 {
		daily = t.dailyOf(replica)
	}
	return growth{daily * stands, max(0, t.applied[replica].ceiling(daily)*stands-float64(t.replicas[replica].SizeBytes.Value))}
}

// ceiling is the most that a replica holds at a steady ingest. It may be infinite.
func (p policy) ceiling(daily float64) float64 {
	ceiling := math.Inf(1)
	if p.RetentionBytes >= 0 {
		ceiling = float64(p.RetentionBytes)
	}
	if p.RetentionMs >= 0 {
		ceiling = min(ceiling, daily*float64(p.RetentionMs)/dayMs)
	}
	return ceiling + min(float64(p.SegmentBytes),
		daily*float64(p.SegmentMs)/dayMs) + daily*(float64(p.CheckIntervalMs)+float64(p.DeleteDelayMs))/dayMs
}

// gainAfter returns the bytes that the logs will have gained after some days.
func (f *Forecast) gainAfter(days float64) (bytes float64) {
	for _, log := range f.logs {
		bytes += min(log.daily*days, log.room)
	}
	return bytes
}

// horizonDays is a century: a volume that lasts that long never fills.
const horizonDays = 36_500

func (f *Forecast) solve() {
	if f.FreeBytes == 0 {
		f.DaysUntilFull = view.Known(0.0)
	}
	if len(f.logs) == 0 {
		return
	}
	var daily float64
	for _, log := range f.logs {
		if log.room > 0 {
			daily += log.daily
		}
	}
	f.DailyGrowth = view.Known(int64(min(daily, noRealDisk)))
	if f.gainAfter(horizonDays) < float64(f.FreeBytes) {
		if f.unmeasured != "" {
			f.DailyGrowth = Amount{} // so that nobody reads "never"
		}
		return
	}
	f.DaysUntilFull = view.Known(
		firstDay(0, horizonDays, 32, func(days float64) bool { return f.gainAfter(days) >= float64(f.FreeBytes) }),
	)
}
