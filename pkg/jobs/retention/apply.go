package retention

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/store"
)

const staleUploads = "What is uploaded is known only as of this node's stop. If remote storage has lost those segments since, " +
	"all replicas lose their records once this one leads. With --bootstrap-server, kdir asks the cluster."

// Loss implements change.Plan.
func (p *Plan) Loss() change.Loss {
	loss := change.Risky(append(p.movedRisks(), p.risks...)...)
	for _, trim := range p.Partitions {
		loss.Records = append(loss.Records, trim.lost...)
	}
	if len(loss.Records) > 0 && p.Peers != nil && p.Through == nil {
		loss.Risks = append(loss.Risks, "The other replicas lose those records too, once this broker leads.")
	}
	if p.LosesRecords() {
		loss.Risks = append(loss.Risks, p.view.Policy.Risks(p.Now)...)
	}
	if p.UploadedCount > 0 && p.view.MayBeStale() {
		loss.Risks = append(loss.Risks, staleUploads)
	}
	return loss
}

// Apply implements change.Plan.
func (p *Plan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	writer := env.Writer
	done := &Plan{
		Now: p.Now, Checked: p.Checked, Skipped: slices.Clone(p.Skipped), Spared: p.Spared, Notes: p.Notes,
		NextUnlink: p.NextUnlink, Volumes: slices.Clone(p.Volumes), Peers: p.Peers.fresh(), view: p.view, onCluster: p.onCluster,
	}
	if p.Through != nil {
		done.Through = &Through{LeavingBytes: p.Through.LeavingBytes}
	}
	for _, directory := range p.Directories {
		if ctx.Err() != nil {
			break
		}
		if err := directory.remove(p.guard, writer); err != nil {
			done.Skipped.Add(directory.TopicPartition, err)
			continue
		}
		done.addDirectory(directory)
	}
	cuts := make([]removal.Cut, len(p.Partitions))
	for i, trim := range p.Partitions {
		cuts[i] = trim.cut
	}
	cuts, err := p.guard.Apply(ctx, writer, cuts)
	for i, cut := range cuts {
		// The records of a cut that failed half-way are lost too, so the report and the audit log name them.
		if cut.Changes() {
			done.count(p.Partitions[i].as(p.guard, cut))
		}
		if cut.Err != nil {
			done.Skipped.Add(cut.TopicPartition, cut.Err)
			done.notReleased(p.Partitions[i])
		}
	}
	for i := range done.Volumes {
		if p.Through == nil {
			err = errors.Join(err, done.Volumes[i].measure())
		}
	}
	return done, errors.Join(err, done.Verdict(), ctx.Err())
}

func (d Directory) remove(guard *removal.Guard, writer *store.Writer) error {
	if d.Moved {
		return guard.DiscardCopy(writer, d.partition, func() error { return nil })
	}
	return removal.Discard(writer, d.partition)
}

// notReleased corrects what a running broker will free. On disk the volumes are measured instead.
func (p *Plan) notReleased(trim Trim) {
	for i := range p.Volumes {
		if volume := &p.Volumes[i]; p.Through != nil && slices.Contains(volume.Dirs, filepath.Dir(trim.Path)) {
			volume.FreeAfter -= trim.releasedBytes
			volume.Met = !volume.short()
		}
	}
}
