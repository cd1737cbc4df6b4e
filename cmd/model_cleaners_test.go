package cmd

import (
	"context"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/base/ui"
	"kdir/store/record"
	"kdir/store/storetest"
)

// cleanerCluster models three brokers' segments and cleaners. Each topic has one partition, and each batch one record.
// A cleaner works when its replica is fetched from, and only on a topic whose dirty ratio is 0.
type cleanerCluster struct {
	*modelCluster
	logs    map[string]*[3]modelLog
	configs map[string]map[string]string // by topic, or by a broker's id
	notes   map[string]bool
	dead    []int32
	// open is where a topic's open transaction begins.
	open map[string]record.Offset
	// setBack is how far the high watermarks are below the log ends. With a refusal, the leader does not tell its own.
	setBack record.Offset
	refusal *kerr.Error
	// fetchBytes is the brokers' fetch.max.bytes.
	fetchBytes int
	// afterChange is called, with the model locked, after each change of a config or a note, and after each marker.
	afterChange func()
	// onFetch is called with the model locked too.
	onFetch func()
}

// modelLog is a replica's segments, of which the last is active.
type modelLog [][]record.Batch

func newCleanerCluster(t *testing.T, topics ...string) *cleanerCluster {
	t.Parallel()
	c := &cleanerCluster{
		modelCluster: newModelCluster(t, 3, kfake.SeedTopics(1, topics...)),
		logs:         map[string]*[3]modelLog{}, configs: map[string]map[string]string{}, notes: map[string]bool{},
		open: map[string]record.Offset{}, fetchBytes: 1000, afterChange: func() {}, onFetch: func() {},
	}
	c.model()
	for _, topic := range topics {
		c.place(topic, 0, 0, 1, 2)
		c.logs[topic], c.configs[topic] = &[3]modelLog{{nil}, {nil}, {nil}}, map[string]string{"cleanup.policy": "compact"}
	}
	handle(c.modelCluster, c.fetch)
	handle(c.modelCluster, c.listOffsets)
	handle(c.modelCluster, c.writeMarker)
	handle(c.modelCluster, c.describeConfigs)
	handle(c.modelCluster, c.alterConfigs)
	handle(c.modelCluster, c.describeNotes)
	handle(c.modelCluster, c.alterNotes)
	return c
}

func (l modelLog) end() record.Offset {
	for _, segment := range slices.Backward(l) {
		if len(segment) > 0 {
			return segment[len(segment)-1].LastOffset + 1
		}
	}
	return 0
}

// write appends a record for each key, an hour old. The key "|" rolls instead.
func (c *cleanerCluster) write(topic, keys string) {
	c.change(func() {
		for key := range strings.FieldsSeq(keys) {
			if key == "|" {
				for i, log := range c.logs[topic] {
					c.logs[topic][i] = append(log, nil)
				}
				continue
			}
			end := c.logs[topic][0].end()
			at := record.TimestampOf(time.Now().Add(-time.Hour))
			c.append(topic, record.Template(end, 0),
				record.Record{Offset: end, Timestamp: at, Key: []byte(key), Value: []byte("v")})
		}
	})
}

func (c *cleanerCluster) append(topic string, template record.Batch, r record.Record) {
	builder := record.NewBuilder()
	builder.Reset(template)
	builder.Add(r)
	batch := storetest.OK(builder.Finish())
	lag, err := strconv.ParseInt(c.configs[topic]["max.compaction.lag.ms"], 10, 64)
	for i, log := range c.logs[topic] {
		if active := log[len(log)-1]; err == nil && len(active) > 0 && int64(r.Timestamp-active[0].MaxTimestamp) > lag {
			log = append(log, nil)
		}
		log[len(log)-1] = append(log[len(log)-1], batch)
		c.logs[topic][i] = log
	}
}

func keyOfBatch(b record.Batch) string {
	if b.Control {
		return "marker"
	}
	return string(storetest.OK(record.NewDecoder(record.Limits{}).Records(&b))[0].Key)
}

// held spells a replica as write takes it.
func (c *cleanerCluster) held(topic string, broker int) string {
	var words []string
	c.change(func() {
		for _, segment := range c.logs[topic][broker] {
			for _, batch := range segment {
				words = append(words, keyOfBatch(batch))
			}
			words = append(words, "|")
		}
	})
	return strings.Join(words[:len(words)-1], " ")
}

func (c *cleanerCluster) stable(topic string) record.Offset {
	if first, open := c.open[topic]; open {
		return first
	}
	return c.logs[topic][0].end()
}

func (c *cleanerCluster) clean(topic string, log modelLog) {
	lag, _ := strconv.ParseInt(c.configs[topic]["min.compaction.lag.ms"], 10, 64)
	latest, count := map[string]record.Offset{}, 0
	for ; count < len(log)-1 && log[:count+1].end() <= c.stable(topic) && lag < time.Hour.Milliseconds(); count++ {
		for _, batch := range log[count] {
			latest[keyOfBatch(batch)] = batch.LastOffset
		}
	}
	for i := range count {
		log[i] = slices.DeleteFunc(log[i],
			func(b record.Batch) bool { return !b.Control && b.LastOffset < latest[keyOfBatch(b)] })
	}
}

func (c *cleanerCluster) fetch(request *kmsg.FetchRequest, response *kmsg.FetchResponse) {
	c.onFetch()
	asked, broker := request.Topics[0], c.CurrentNode()
	told := kmsg.NewFetchResponseTopicPartition()
	told.ErrorCode = kerr.UnknownTopicID.Code
	for topic, logs := range c.logs {
		if c.topics[topic].id != asked.TopicID {
			continue
		}
		if c.configs[topic]["min.cleanable.dirty.ratio"] == "0" && !slices.Contains(c.dead, broker) {
			c.clean(topic, logs[broker])
		}
		end := logs[broker].end() - c.setBack
		told.ErrorCode, told.HighWatermark, told.LastStableOffset, told.LogStartOffset = 0, int64(end), int64(c.stable(topic)), 0
		if request.IsolationLevel == 1 {
			end = c.stable(topic)
		}
		told.RecordBatches = logs[broker].read(record.Offset(asked.Partitions[0].FetchOffset), end,
			min(int(request.MaxBytes), c.fetchBytes))
	}
	response.Topics = []kmsg.FetchResponseTopic{{TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{told}}}
}

// read answers from one segment, with at least one batch, and cuts the last one at any byte.
func (l modelLog) read(from, to record.Offset, most int) (data []byte) {
	for _, segment := range l {
		for _, batch := range segment {
			if batch.LastOffset >= from && batch.LastOffset < to && len(data) < most {
				if data == nil {
					most = max(most, len(batch.Raw))
				}
				data = append(data, batch.Raw...)
			}
		}
		if data != nil {
			return data[:min(len(data), most)]
		}
	}
	return nil
}

func (c *cleanerCluster) listOffsets(request *kmsg.ListOffsetsRequest, response *kmsg.ListOffsetsResponse) {
	for _, topic := range request.Topics {
		log, told := c.logs[topic.Topic][c.CurrentNode()], kmsg.NewListOffsetsResponseTopicPartition()
		switch at := topic.Partitions[0].Timestamp; at {
		case -1:
			told.Offset = int64(log.end())
			if c.refusal != nil && request.ReplicaID == -1 {
				told.ErrorCode = c.refusal.Code
			}
		case -2:
			told.Offset = 0
		default:
			for _, batch := range slices.Backward(slices.Concat(log...)) {
				if int64(batch.MaxTimestamp) >= at {
					told.Offset = int64(batch.BaseOffset)
				}
			}
		}
		response.Topics = append(response.Topics,
			kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{told}})
	}
}

func (c *cleanerCluster) writeMarker(request *kmsg.WriteTxnMarkersRequest, response *kmsg.WriteTxnMarkersResponse) {
	topic := request.Markers[0].Topics[0].Topic
	template := record.Template(c.logs[topic][0].end(), 0)
	template.Control, template.Transactional, template.ProducerID = true, true, request.Markers[0].ProducerID
	c.append(topic, template, record.MarkerRecord(template.BaseOffset, record.TimestampOf(time.Now()), record.Marker{}))
	response.Markers = []kmsg.WriteTxnMarkersResponseMarker{{Topics: []kmsg.WriteTxnMarkersResponseMarkerTopic{
		{Topic: topic, Partitions: make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, 1)},
	}}}
	c.afterChange()
}

func (c *cleanerCluster) describeConfigs(request *kmsg.DescribeConfigsRequest, response *kmsg.DescribeConfigsResponse) {
	for _, asked := range request.Resources {
		told := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		source := kmsg.ConfigSourceDynamicTopicConfig
		if asked.ResourceType == kmsg.ConfigResourceTypeBroker {
			source = kmsg.ConfigSourceStaticBrokerConfig
		}
		for key, value := range c.configs[asked.ResourceName] {
			told.Configs = append(told.Configs, kmsg.DescribeConfigsResponseResourceConfig{
				Name:   key,
				Value:  &value,
				Source: source,
				ConfigSynonyms: []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
					{Name: key, Value: &value, Source: source},
				},
			})
		}
		response.Resources = append(response.Resources, told)
	}
}

func (c *cleanerCluster) alterConfigs(
	request *kmsg.IncrementalAlterConfigsRequest,
	response *kmsg.IncrementalAlterConfigsResponse,
) {
	asked := request.Resources[0]
	for _, change := range asked.Configs {
		if !slices.Contains([]string{"min.cleanable.dirty.ratio", "max.compaction.lag.ms", "segment.jitter.ms"}, change.Name) {
			c.t.Errorf("kdir changes %s", change.Name)
		}
		if delete(c.configs[asked.ResourceName], change.Name); change.Op == kmsg.IncrementalAlterConfigOpSet {
			c.configs[asked.ResourceName][change.Name] = *change.Value
		}
	}
	response.Resources = make([]kmsg.IncrementalAlterConfigsResponseResource, 1)
	c.afterChange()
}

func (c *cleanerCluster) describeNotes(_ *kmsg.DescribeClientQuotasRequest, response *kmsg.DescribeClientQuotasResponse) {
	for note := range c.notes {
		response.Entries = append(response.Entries, kmsg.DescribeClientQuotasResponseEntry{
			Entity: []kmsg.DescribeClientQuotasResponseEntryEntity{{Type: "client-id", Name: &note}},
			Values: []kmsg.DescribeClientQuotasResponseEntryValue{{Key: "controller_mutation_rate", Value: 1e9}},
		})
	}
}

func (c *cleanerCluster) alterNotes(request *kmsg.AlterClientQuotasRequest, _ *kmsg.AlterClientQuotasResponse) {
	for _, entry := range request.Entries {
		if delete(c.notes, *entry.Entity[0].Name); !entry.Ops[0].Remove {
			c.notes[*entry.Entity[0].Name] = true
		}
	}
	c.afterChange()
}

// copyOfConfigs needs the model locked.
func (c *cleanerCluster) copyOfConfigs() map[string]map[string]string {
	configs := map[string]map[string]string{}
	for name, own := range c.configs {
		configs[name] = maps.Clone(own)
	}
	return configs
}

// run is for a command that may end in any way.
func (c *cleanerCluster) run(ctx context.Context, line string) (exit int, said string) {
	var out strings.Builder
	a := newApp(ui.Streams{In: strings.NewReader(""), Out: &out, Err: &out}, func(string) string { return "" }, time.Now)
	return a.execute(ctx,
		append(commandWords(line), "--settings", os.DevNull, "--bootstrap-server", c.ListenAddrs()[0])), out.String()
}

// stopAt sends Ctrl-C after a command's nth change, and reports whether there was one. For a kill, the configs and the
// notes then go back to what they were at that moment.
func (c *cleanerCluster) stopAt(n int, kill bool, line string) (stopped bool) {
	ctx, stop := context.WithCancel(c.t.Context())
	defer stop()
	var configs map[string]map[string]string
	var notes map[string]bool
	c.change(func() {
		c.afterChange = func() {
			if n--; n == 0 {
				configs, notes = c.copyOfConfigs(), maps.Clone(c.notes)
				stop()
			}
		}
	})
	c.run(ctx, line)
	c.change(func() {
		if c.afterChange, stopped = func() {}, n <= 0; stopped && kill {
			c.configs, c.notes = configs, notes
		}
	})
	return stopped
}
