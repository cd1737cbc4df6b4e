package store

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"kdir/store/kraft"
	"kdir/store/properties"
	"kdir/store/record"
)

// Identity is what meta.properties says.
type Identity struct {
	NodeID      int32
	ClusterID   string     // empty before Kafka 2.4
	DirectoryID kraft.UUID // zero before Kafka 3.7, and for a whole node
	KRaft       bool       // also for a broker that has migrated from ZooKeeper
}

// properties returns the lines of a KRaft node's meta.properties.
func (id Identity) properties() string {
	return fmt.Sprintf("node.id=%d\ndirectory.id=%s\nversion=1\ncluster.id=%s\n", id.NodeID, id.DirectoryID, id.ClusterID)
}

// Identity reads meta.properties.
func (d *Dir) Identity() (Identity, error) {
	id, err := d.identity()
	id.KRaft = id.KRaft || err == nil && d.node.IsKRaft()
	return id, err
}

func (d *Dir) readIdentity() (Identity, error) {
	path := d.join(metaPropertiesName)
	values, err := d.node.readProperties(path)
	if isMissing(err) && d.node.looksLikeZooKeeper() {
		return Identity{NodeID: d.node.zooKeeperBrokerID()}, nil // brokers before 0.9 wrote none
	}
	if err != nil {
		return Identity{}, &CauseError{DirsInconsistent, err}
	}
	value := func(key string) string { return strings.TrimSpace(values[key]) }
	id := Identity{ClusterID: value("cluster.id"), KRaft: cmp.Or(value("version"), "0") != "0"}
	key := "broker.id"
	if id.KRaft {
		key = "node.id"
	}
	number, err := strconv.ParseInt(value(key), 10, 32)
	if err != nil {
		return Identity{}, damaged(path, 0, record.BadHeader, "%s is %.40q, not a number", key, value(key))
	}
	id.NodeID = int32(number)
	if text := value("directory.id"); text != "" {
		if id.DirectoryID, err = kraft.ParseUUID(text); err != nil {
			return Identity{}, damaged(path, 0, record.BadHeader, "directory.id: %v", err)
		}
	}
	return id, nil
}

// looksLikeZooKeeper reports whether a node has no meta.properties at all, and no sign of KRaft.
func (n *Node) looksLikeZooKeeper() bool {
	return !n.configuredForKRaft() &&
		!slices.ContainsFunc(n.Dirs, func(d *Dir) bool { return d.metadataLog != nil || d.has(metaPropertiesName) })
}

func (n *Node) zooKeeperBrokerID() int32 {
	id, _ := strconv.ParseInt(n.property("broker.id"), 10, 32) // 0 if unknown
	return int32(id)
}

// IdentityPath returns where the dir keeps meta.properties.
func (d *Dir) IdentityPath() string { return d.join(metaPropertiesName) }

// HasIdentity reports whether meta.properties exists.
func (d *Dir) HasIdentity() bool { return d.has(metaPropertiesName) }

// IdentityIsBlank reports whether meta.properties parses but names no node, as an
// empty or NUL-filled one does. Kafka takes that for a ZooKeeper broker's file.
func (d *Dir) IdentityIsBlank() bool {
	data, err := d.node.readFile(d.IdentityPath(), maxTextBytes)
	values, parseErr := properties.Parse(bytes.Trim(data, "\x00"))
	return err == nil && parseErr == nil && cmp.Or(values["version"], "0") == "0" && values["broker.id"] == ""
}

// ID returns the dir's directory.id, or zero if it has none or cannot be read.
func (d *Dir) ID() kraft.UUID {
	id, _ := d.Identity()
	return id.DirectoryID
}

// FormattedUnderZooKeeper reports whether meta.properties has version 0, which a migration keeps.
func (d *Dir) FormattedUnderZooKeeper() bool {
	id, err := d.identity()
	return err == nil && d.HasIdentity() && !id.KRaft
}

// SetIdentity writes a KRaft node's meta.properties.
func (w *Writer) SetIdentity(d *Dir, id Identity) error {
	if err := w.putDurably(d.IdentityPath(), d.fileModel(), []byte("#\n"+id.properties())); err != nil {
		return err
	}
	d.identity = func() (Identity, error) { return id, nil }
	return nil
}

// PutIdentity is SetIdentity for a dir that may not exist. It keeps a copy of any meta.properties that it replaces.
func (w *Writer) PutIdentity(d *Dir, id Identity) error {
	if err := w.ensureDir(d); err != nil {
		return err
	}
	if d.HasIdentity() {
		old, err := w.readFile(d.IdentityPath(), maxTextBytes)
		if err != nil {
			return err
		}
		aside := d.IdentityPath() + AsideSuffix
		for d.has(filepath.Base(aside)) {
			aside += AsideSuffix
		}
		if err := w.putDurably(aside, d.fileModel(), old); err != nil {
			return err
		}
	}
	return w.SetIdentity(d, id)
}
