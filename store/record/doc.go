// Package record reads and writes Kafka's record batches. It works on bytes
// and io.ReaderAt alone, and allocates nothing per batch or record once its
// buffers have grown.
//
// A segment is a run of batches. Integers are big-endian. Format v2:
//
//	 0 baseOffset i64       8 length i32 (of what follows)
//	12 leaderEpoch i32     16 magic i8
//	17 crc u32             21 attributes i16
//	23 lastOffsetDelta i32 27 baseTimestamp i64
//	35 maxTimestamp i64    43 producerId i64
//	51 producerEpoch i16   53 baseSequence i32
//	57 count i32           61 records, compressed as one stream
//
// The CRC (Castagnoli) starts at byte 21, so it covers neither the base
// offset nor the leader epoch. A record is a row of zigzag varints and the
// bytes that they measure, with -1 for null:
//
//	length, attributes i8, timestampDelta, offsetDelta, key, value,
//	header count, then each header's key and value
//
// In the legacy formats v0 and v1 a batch is one message:
//
//	 0 offset i64           8 length i32 (of what follows)
//	12 crc u32             16 magic i8
//	17 attributes i8       18 timestamp i64 (v1 only)
//	   key and value, each after an i32 length
//
// Its CRC (IEEE) starts at byte 16. A compressed message is a wrapper: its
// value holds more messages, and its offset is that of the last of them.
//
// Every format is read. New batches are v2; compaction can thin out a wrapper.
package record
