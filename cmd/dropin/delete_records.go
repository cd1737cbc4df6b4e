package dropin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/textfile"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/trim"
	"kdir/store"
	"kdir/store/record"
)

// DeleteRecordsTool is the grammar of kafka-delete-records.
func DeleteRecordsTool() Tool {
	return Tool{Name: "kafka-delete-records", Options: []Option{
		{Name: "offset-json-file", Usage: "a `FILE` such as {\"partitions\":[{\"topic\":\"t\",\"partition\":0,\"offset\":7}]}"},
	}}
}

// DeleteRecordsJob reads a command line of kafka-delete-records.
func DeleteRecordsJob(line Line) (Job, error) {
	path, err := line.one("offset-json-file")
	if err != nil || path == "" {
		return Job{}, cmp.Or(err, failure.Invalid("name the offsets with --offset-json-file FILE"))
	}
	offsets, err := readOffsetsJSON(path)
	if err != nil {
		return Job{}, failure.Invalid("%s: %w", path, err)
	}
	return Job{Finish: unchanged, Edit: func(ctx context.Context, v *view.View, guard *removal.Guard) (change.Plan, error) {
		d := &recordDeletion{view: v, partitions: slices.SortedFunc(maps.Keys(offsets), store.TopicPartition.Compare)}
		var err error
		d.Plan, err = trim.DecideEach(ctx, v, guard, offsets)
		return d, err
	}}, nil
}

func readOffsetsJSON(path string) (map[store.TopicPartition]record.Offset, error) {
	const maxBytes = 64_000_000
	content, err := textfile.Read(path, maxBytes)
	if err != nil {
		return nil, err
	}
	var file struct {
		Version    *int
		Partitions []struct {
			Topic     string
			Partition *int32
			Offset    *record.Offset
		}
	}
	if err := json.Unmarshal([]byte(strings.TrimSuffix(content, "\x1a")), &file); err != nil {
		return nil, fmt.Errorf(`it is not JSON such as {"partitions":[{"topic":"t","partition":0,"offset":7}]}: %w`, err)
	}
	if file.Version != nil && *file.Version != 1 || len(file.Partitions) == 0 {
		return nil, errors.New(`it must have "version": 1, and list some "partitions"`)
	}
	offsets := map[store.TopicPartition]record.Offset{}
	for _, p := range file.Partitions {
		if p.Topic == "" || p.Partition == nil || p.Offset == nil || *p.Offset < trim.HighWatermark {
			return nil, errors.New(`each of its partitions needs a "topic", a "partition" and an "offset" from -1 up`)
		}
		tp := store.TopicPartition{Topic: p.Topic, Partition: *p.Partition}
		if _, repeated := offsets[tp]; repeated {
			return nil, fmt.Errorf("it names %s twice", tp)
		}
		offsets[tp] = *p.Offset
	}
	return offsets, nil
}

// recordDeletion also reports the partitions that had nothing to lose.
type recordDeletion struct {
	*trim.Plan
	view       *view.View
	partitions []store.TopicPartition
	ranges     map[store.TopicPartition]view.Fact[view.Range]
}

func (d *recordDeletion) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	d.ranges = d.view.Ranges(ctx, d.partitions)
	done, err := d.Plan.Apply(ctx, env)
	d.Plan = done.(*trim.Plan)
	return change.Outcome(d, err)
}

func (d *recordDeletion) PrintKafka(w io.Writer) {
	outcomes := map[store.TopicPartition]string{}
	for _, cut := range d.Partitions {
		outcomes[cut.TopicPartition] = "low_watermark: " + ui.Int(cut.NewStart)
	}
	for _, skip := range d.Skipped {
		outcomes[skip.TopicPartition] = "error: " + skip.Reason
	}
	fmt.Fprintln(w, "Executing records delete operation\nRecords delete operation completed:")
	for _, tp := range d.partitions {
		fmt.Fprintf(
			w,
			"partition: %s\t%s\n",
			ui.Escape(tp.String()),
			cmp.Or(outcomes[tp], "low_watermark: "+ui.Int(d.ranges[tp].Value.Start)),
		)
	}
}
