package compact

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"kdir/store"
	"kdir/store/coordinator"
)

// HotKey is a key and how many records it has in the dirty range.
type HotKey struct {
	// Key is the key as text; in Kafka's own topics, what it stands for. It is
	// empty for a binary key, which only Bytes can hold.
	Key     string `json:"key"`
	Bytes   []byte `json:"key_base64"`
	Group   string `json:"group,omitempty"`
	Records int64  `json:"records"`
}

type counted struct {
	at    location
	count uint32
}

// hotKeys is the most rewritten keys so far, the hottest first.
type hotKeys []counted

func (h *hotKeys) offer(at location, count uint32, size int) {
	// Ties go by location, so that the hash seed does not show.
	i, _ := slices.BinarySearchFunc(*h, counted{at, count}, func(a, b counted) int {
		return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(b.at, a.at))
	})
	if i < size {
		*h = slices.Insert((*h)[:min(len(*h), size-1)], i, counted{at, count})
	}
}

// nameHottest reads the keys back, as the map holds only their hashes.
func (c *cleaning) nameHottest(topic string) ([]HotKey, error) {
	keys := []HotKey{}
	for _, hot := range c.hottest {
		key, err := c.keyAt(hot.at)
		if err != nil {
			return nil, err
		}
		named := describeKey(topic, key)
		named.Records = int64(hot.count)
		keys = append(keys, named)
	}
	return keys, nil
}

func (c *cleaning) keyAt(at location) ([]byte, error) {
	w, ch, index := c.workers[0], c.chunks[at.chunk()], at.index()
	if err := w.load(ch); err != nil {
		return nil, err
	}
	for i := range w.Batches {
		b := &w.Batches[i]
		if b.Control || c.rules.fateOfData(b) != byKey {
			continue
		}
		records, err := store.Batch{Batch: b, Segment: ch.segment}.Records(w.Decoder)
		if err != nil {
			return nil, err
		}
		if index < len(records) {
			return slices.Clone(records[index].Key), nil
		}
		index -= len(records)
	}
	return nil, errChanged(ch)
}

func describeKey(topic string, key []byte) HotKey {
	hot := HotKey{Bytes: key}
	if utf8.Valid(key) {
		hot.Key = string(key)
	}
	switch topic {
	case store.OffsetsTopic:
		if parsed, err := coordinator.ParseKey(key); err == nil {
			hot.Key, hot.Group = parsed.String(), parsed.Group
			if parsed.Kind != coordinator.KindCommit && parsed.Kind != coordinator.KindUnknown {
				hot.Key += " (" + string(parsed.Kind) + ")" // a group has records of several kinds
			}
		}
	case store.TransactionsTopic:
		if id, err := coordinator.ParseTransactionKey(key); err == nil {
			hot.Key = "transactional id " + id
		}
	}
	return hot
}
