package store

import "sync"

// readCache are the results that a node has kept since KeepReads, by *Partition.
type readCache struct{ logs, epochs sync.Map }

// KeepReads makes a stopped node list each partition, and read its leader epochs, only once. It is for a reader
// that goes over the logs in several passes, one after the other. Nothing is kept of a running broker, whose files change.
func (n *Node) KeepReads() {
	if !n.Running() {
		n.kept = &readCache{}
	}
}

// readOnce calls read, unless the partition's node keeps its reads and has that result. An error is never kept.
func readOnce[T any](p *Partition, results func(*readCache) *sync.Map, read func() (T, error)) (T, error) {
	if p.Dir == nil || p.Dir.node.kept == nil {
		return read()
	}
	kept := results(p.Dir.node.kept)
	if result, found := kept.Load(p); found {
		return result.(T), nil
	}
	result, err := read()
	if err == nil {
		kept.Store(p, result)
	}
	return result, err
}

func cachedLogs(k *readCache) *sync.Map   { return &k.logs }
func cachedEpochs(k *readCache) *sync.Map { return &k.epochs }
