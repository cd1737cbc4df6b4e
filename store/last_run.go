package store

import "time"

// LastServed returns when a broker last served the dir, or false if none has.
//
// A serving broker rewrites the high watermarks every few seconds, and stops doing so when
// the disk fills or fails. An offline edit or a copy can make that file newer, so
// the time of the controller's last own record bounds it.
func (d *Dir) LastServed() (time.Time, bool) {
	info, err := d.node.fs.Stat(d.CheckpointPath(HighWatermarks))
	if err != nil {
		return time.Time{}, false
	}
	metadata, err := d.node.Metadata()
	if err == nil && metadata.controllerTime.Time().Before(info.ModTime) {
		return metadata.controllerTime.Time(), metadata.controllerTime > 0
	}
	return info.ModTime, true
}

// Anonymous reports whether the node was given a file that no broker could start on,
// because it names no node. An empty file and a client's properties are such files.
func (s *ServerProperties) Anonymous() bool {
	for _, key := range []string{"node.id", "broker.id", "process.roles", "zookeeper.connect"} {
		if s.Values[key] != "" {
			return false
		}
	}
	for _, key := range []string{"log.dirs", "log.dir"} {
		if _, overridden := s.Overrides[key]; s.Values[key] != "" && !overridden {
			return false
		}
	}
	return true
}
