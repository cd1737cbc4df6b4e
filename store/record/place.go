package record

// Place moves a v2 batch to another base offset and leader epoch, in Raw too.
// The CRC covers neither.
func (b *Batch) Place(base Offset, leaderEpoch int32) {
	b.BaseOffset, b.LastOffset, b.LeaderEpoch = base, base+b.LastOffset-b.BaseOffset, leaderEpoch
	be.PutUint64(b.Raw, uint64(base))
	be.PutUint32(b.Raw[12:], uint32(leaderEpoch))
}
