package coordinator

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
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

// keyType is the layout and meaning of the keys that start with one number.
type keyType struct {
	kind     Kind
	protocol Protocol
	member   bool // a member id follows the group id
}

var keyTypes = map[int16]keyType{
	0:  {kind: KindCommit},
	1:  {kind: KindCommit},
	2:  {KindGroup, Classic, false},
	3:  {KindGroup, Consumer, false},
	4:  {KindDetail, Consumer, false},
	5:  {KindMember, Consumer, true},
	6:  {KindDetail, Consumer, false},
	7:  {KindDetail, Consumer, true},
	8:  {KindDetail, Consumer, true},
	10: {KindMember, Share, true},
	11: {KindGroup, Share, false},
	12: {KindDetail, Share, false},
	13: {KindDetail, Share, true},
	14: {KindDetail, Share, true},
	15: {KindDetail, Share, false},
	16: {KindDetail, Consumer, false},
	17: {KindGroup, Streams, false},
	19: {KindMember, Streams, true},
	20: {KindDetail, Streams, false},
	21: {KindDetail, Streams, true},
	22: {KindDetail, Streams, true},
	23: {KindDetail, Streams, false},
}

// ParseKey reads a key of __consumer_offsets. A type that it does not know is
// KindUnknown and no error, since brokers skip those too.
func ParseKey(key []byte) (Key, error) {
	r := kbin.Reader{Src: key}
	layout, known := keyTypes[r.Int16()]
	if !known {
		return Key{Kind: KindUnknown}, nil
	}
	k := Key{Kind: layout.kind, Protocol: layout.protocol, Group: r.String()}
	if layout.member {
		k.Member = r.String()
	}
	if k.Kind == KindCommit {
		k.Topic, k.Partition = r.String(), r.Int32()
	}
	if !r.Ok() {
		return Key{}, fmt.Errorf("the key of a group's record: %w", errShort)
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
