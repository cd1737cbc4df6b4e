package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
)

// LogDir is one log dir of one broker.
type LogDir struct {
	Broker                int32
	Path                  string
	TotalBytes, FreeBytes int64 // -1 before Kafka 3.3
	Replicas              []Replica
	Err                   error // why the dir is offline
	Cordoned              bool  // it takes no new replica
}

// Replica is a partition's directory in a LogDir.
type Replica struct {
	store.TopicPartition
	SizeBytes, OffsetLag int64
	Future               bool // it is the copy of an unfinished move
}

// LogDirs asks brokers for their dirs, and the replicas of topics in them.
// Along with an error, which names each broker that failed, it returns the dirs of the other brokers.
func (c *Client) LogDirs(ctx context.Context, brokers []int32, topics []Topic) ([]LogDir, error) {
	wanted := make([]kmsg.DescribeLogDirsRequestTopic, len(topics))
	for i, t := range topics {
		wanted[i].Topic = t.Name
		for _, p := range t.Partitions {
			wanted[i].Partitions = append(wanted[i].Partitions, p.Index)
		}
	}
	return c.logDirs(ctx, brokers, wanted)
}

// logDirs lists every log if topics is nil, whether or not the user may see the log's topic.
func (c *Client) logDirs(ctx context.Context, brokers []int32, topics []kmsg.DescribeLogDirsRequestTopic) ([]LogDir, error) {
	dirs, errs := make([][]LogDir, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, id := range brokers {
		asking.Go(func() {
			if dirs[i], errs[i] = c.logDirsOf(ctx, id, topics); errs[i] != nil {
				errs[i] = fmt.Errorf("the log dirs of broker %d: %w", id, errs[i])
			}
		})
	}
	asking.Wait()
	return slices.Concat(dirs...), errors.Join(errs...)
}

func (c *Client) logDirsOf(ctx context.Context, broker int32, topics []kmsg.DescribeLogDirsRequestTopic) ([]LogDir, error) {
	if err := c.checkUp(broker); err != nil {
		return nil, err
	}
	response, err := ask[*kmsg.DescribeLogDirsResponse](ctx, c, c.broker(broker), &kmsg.DescribeLogDirsRequest{Topics: topics})
	if err != nil {
		return nil, err
	}
	var dirs []LogDir
	for _, d := range response.Dirs {
		dir := LogDir{
			Broker:     broker,
			Path:       d.Dir,
			TotalBytes: d.TotalBytes,
			FreeBytes:  d.UsableBytes,
			Err:        refusal(d.ErrorCode, nil),
			Cordoned:   d.IsCordoned,
		}
		for _, t := range d.Topics {
			for _, p := range t.Partitions {
				dir.Replicas = append(dir.Replicas,
					Replica{store.TopicPartition{Topic: t.Topic, Partition: p.Partition}, p.Size, p.OffsetLag, p.IsFuture})
			}
		}
		dirs = append(dirs, dir)
	}
	slices.SortFunc(dirs, func(a, b LogDir) int { return cmp.Compare(a.Path, b.Path) })
	return dirs, refusal(response.ErrorCode, nil)
}
