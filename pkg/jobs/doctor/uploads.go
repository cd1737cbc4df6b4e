package doctor

import (
	"fmt"

	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
)

// uploadKeys are the configs that checkUploads goes by.
var uploadKeys = []string{"remote.log.copy.disable", "remote.copy.lag.ms", "remote.copy.lag.bytes"}

// checkUploads finds the tiered logs that have closed segments to upload, and have uploaded nothing for long.
// No segment is larger than segment.bytes, so a lag of two such leaves room for one on its way.
func (e *exam) checkUploads(s *view.Snapshot) {
	for r := range view.OnePerPartition(s.Partitions) {
		if r.Tier == nil {
			continue
		}
		if !r.Tier.LagBytes.Known {
			e.skip("whether some tiered topics are uploaded, as their upload state is unknown")
			continue
		}
		e.checked("uploads to remote storage")
		configs := s.Topic(r.Topic).Configs
		isHeldBack := configs[uploadKeys[0]].Value == "true" ||
			configs[uploadKeys[1]].Int(0) != 0 && configs[uploadKeys[2]].Int(0) != 0
		since := r.Tier.LastUpload.Value
		if since < 0 {
			since = r.Oldest.Value
		}
		idle := s.Time.UnixMilli() - since
		if isHeldBack || r.Tier.LagBytes.Value <= 2*configs[config.SegmentBytes].Int(1<<30) ||
			idle < e.StalledAfter.Milliseconds() {
			continue
		}
		f := Finding{
			Kind:       kindUploadStalled,
			Severity:   warning,
			Subject:    r.Topic,
			Partitions: only(r.TopicPartition),
			Message: fmt.Sprintf(
				"%s has %s that is not in remote storage, and has uploaded nothing for %s. Local retention cannot free it.",
				r.TopicPartition,
				units.FormatSize(r.Tier.LagBytes.Value),
				units.FormatRoughly(idle),
			),
			Advice: "Look for errors of the remote log manager in the leader's log. On a host with a replica, this says what the oldest segment waits for:",
			Fix:    e.onHost(r.Broker.Value, about(r.TopicPartition, "retention", "explain")...),
		}
		if cause := e.hanging[r.TopicPartition]; cause != nil {
			f.Advice, f.Fix = "", ""
			cause.causes(f)
		} else {
			e.add(f)
		}
	}
}
