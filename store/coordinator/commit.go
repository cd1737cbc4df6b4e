package coordinator

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/internal/wire"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Commit is a group's position on one partition.
type Commit struct {
	Version     int16
	Offset      record.Offset // the next one to read
	LeaderEpoch int32         // -1 if unknown
	Metadata    string
	Time        record.Timestamp
	TopicID     kraft.UUID // zero unless a 4.x broker recorded it
}

const firstVersionWithEpoch = 3

// ParseCommit reads the value of a KindCommit record.
func ParseCommit(value []byte) (Commit, error) {
	if err := checkVersion("a commit", value, newestCommitVersion); err != nil {
		return Commit{}, err
	}
	var v kmsg.OffsetCommitValue
	if v.ReadFrom(value) != nil {
		return Commit{}, fmt.Errorf("a commit: %w", wire.ErrShort)
	}
	if v.Version < firstVersionWithEpoch {
		v.LeaderEpoch = -1
	}
	return Commit{
		v.Version,
		record.Offset(v.Offset),
		v.LeaderEpoch,
		v.Metadata,
		record.Timestamp(v.CommitTimestamp),
		v.TopicID,
	}, nil
}

// Encode returns the value of the commit's record, without what its Version has
// no field for. Brokers since 2.1 read version 3.
func (c Commit) Encode() []byte {
	const versionOneRetentionMillis = 7 * 24 * 60 * 60 * 1000 // only version 1 carries its own expiry
	v := kmsg.OffsetCommitValue{
		Version: c.Version, Offset: int64(c.Offset), LeaderEpoch: c.LeaderEpoch, Metadata: c.Metadata,
		CommitTimestamp: int64(c.Time), ExpireTimestamp: int64(c.Time) + versionOneRetentionMillis, TopicID: c.TopicID,
	}
	return v.AppendTo(nil)
}

// ParseClassicGroup returns the count of members and their protocol type, from the value of a Classic KindGroup record.
func ParseClassicGroup(value []byte) (members int, protocolType string, _ error) {
	if err := checkVersion("a classic group", value, newestGroupVersion); err != nil {
		return 0, "", err
	}
	var v kmsg.GroupMetadataValue
	if v.ReadFrom(value) != nil {
		return 0, "", fmt.Errorf("a classic group: %w", wire.ErrShort)
	}
	return len(v.Members), v.ProtocolType, nil
}
