// Package partitioner places keys as Kafka's clients do. They do not agree, and a
// tombstone that goes to another partition than its key deletes nothing.
package partitioner

import (
	"hash/crc32"
	"hash/fnv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Name is a client's way to place a key. The zero value is Java.
type Name string

// The partitioners.
const (
	Java       Name = "java"       // murmur2; librdkafka's murmur2_random
	librdkafka Name = "librdkafka" // CRC-32; its default, consistent_random
	sarama     Name = "sarama"     // FNV-1a; librdkafka's fnv1a_random
)

// Names lists them all.
func Names() []Name { return []Name{Java, librdkafka, sarama} }

// For returns the function that places a key among some partitions. The function reports false for a key that the client may send to any partition.
func (n Name) For(partitions int32) func(key []byte) (int32, bool) {
	murmur2, keyed := kgo.StickyKeyPartitioner(nil).ForTopic(""), &kgo.Record{}
	return func(key []byte) (int32, bool) {
		switch {
		case key == nil, n == librdkafka && len(key) == 0:
			return 0, false
		case n == librdkafka:
			return int32(crc32.ChecksumIEEE(key) % uint32(partitions)), true
		case n == sarama:
			hash := fnv.New32a()
			hash.Write(key)
			signed := int32(hash.Sum32()) % partitions
			return max(signed, -signed), true
		}
		keyed.Key = key
		return int32(murmur2.Partition(keyed, int(partitions))), true
	}
}
