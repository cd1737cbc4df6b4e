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
	content, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	// Go would match a struct's fields in any case, and Kafka does not.
	var file map[string]json.RawMessage
	var partitions []map[string]json.RawMessage
	err = json.Unmarshal([]byte(strings.TrimSuffix(content, "\x1a")), &file)
	if err != nil {
		return nil, fmt.Errorf(`it is not JSON such as {"partitions":[{"topic":"t","partition":0,"offset":7}]}: %w`, err)
	}
	if version, given := file["version"]; given && string(version) != "1" || !decodeField(file, "partitions", &partitions) {
		return nil, errors.New(`it must have "version": 1, and a list of "partitions"`)
	}
	offsets := map[store.TopicPartition]record.Offset{}
	for _, p := range partitions {
		var tp store.TopicPartition
		var offset record.Offset
		if !decodeField(p, "topic", &tp.Topic) || !decodeField(p, "partition", &tp.Partition) ||
			!decodeField(p, "offset", &offset) || tp.Topic == "" || offset < trim.HighWatermark {
			return nil, errors.New(`each of its partitions needs a "topic", a "partition" and an "offset" from -1 up`)
		}
		if _, repeated := offsets[tp]; repeated {
			return nil, fmt.Errorf("it names %s twice", tp)
		}
		offsets[tp] = offset
	}
	return offsets, nil
}

// decodeField reports whether an object has the field, with a value of the right type.
func decodeField[T any](object map[string]json.RawMessage, name string, value *T) bool {
	return string(object[name]) != "null" && json.Unmarshal(object[name], value) == nil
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
		fmt.Fprintf(w, "partition: %s\t%s\n", ui.Escape(tp.String()),
			cmp.Or(outcomes[tp], "low_watermark: "+ui.Int(d.ranges[tp].Value.Start)))
	}
}
