package coordinator

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/internal/wire"
)

// Kind is what a record of __consumer_offsets is about.
type Kind string

// The kinds.
const (
	KindCommit  Kind = "commit"  // a group's offset on one partition
	KindGroup   Kind = "group"   // a group exists, until this record is deleted
	KindMember  Kind = "member"  // a member exists; a classic group lists its own
	KindDetail  Kind = "detail"  // assignments and the like
	KindUnknown Kind = "unknown" // written by a newer Kafka
)

// Protocol is how a group's members share out partitions, by Kafka's name for it.
type Protocol string

// The protocols.
const (
	Classic  Protocol = "classic"
	Consumer Protocol = "consumer"
	Share    Protocol = "share"
	Streams  Protocol = "streams"
)

// Key is a key of __consumer_offsets.
type Key struct {
	Kind      Kind
	Protocol  Protocol // empty for a commit
	Group     string
	Topic     string // of a commit
	Partition int32  // of a commit
	Member    string // of a record about one member
}

// ParseKey reads a key of __consumer_offsets. A type that it does not know is
// KindUnknown and not an error, since brokers skip those too.
func ParseKey(key []byte) (Key, error) {
	r := wire.Reader{Rest: key, Inflexible: true}
	layout, known := groupRecordTypes[r.Int16()]
	if !known {
		return Key{Kind: KindUnknown}, nil
	}
	k := Key{Kind: layout.kind, Protocol: layout.protocol, Group: r.Text()}
	if layout.hasMember {
		k.Member = r.Text()
	}
	if k.Kind == KindCommit {
		k.Topic, k.Partition = r.Text(), r.Int32()
	}
	if r.Err != nil {
		return Key{}, fmt.Errorf("the key of a group's record: %w", r.Err)
	}
	return k, nil
}

// String names what the key is about. It is not escaped.
func (k Key) String() string {
	switch {
	case k.Kind == KindUnknown:
		return "a record of an unknown type"
	case k.Kind == KindCommit:
		return fmt.Sprintf("group %s on %s-%d", k.Group, k.Topic, k.Partition)
	case k.Member != "":
		return fmt.Sprintf("member %s of group %s", k.Member, k.Group)
	default:
		return "group " + k.Group
	}
}

// CommitKey returns the key of a group's commits on one partition.
func CommitKey(group, topic string, partition int32) []byte {
	key := kmsg.OffsetCommitKey{Version: 1, Group: group, Topic: topic, Partition: partition}
	return key.AppendTo(nil)
}
