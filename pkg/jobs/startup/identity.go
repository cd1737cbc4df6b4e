package startup

import (
	"cmp"
	"fmt"
	"slices"

	"kdir/store"
	"kdir/store/kraft"
)

// identify works out who the node should be: from server.properties, then from
// the dir with the metadata, then from any other, and last from a quorum of one.
func (s *survey) identify() {
	s.self.NodeID, s.knowsSelf = s.node.ConfiguredID()
	for _, d := range append([]*store.Dir{s.metadataDir()}, s.dirs...) {
		if d == nil || !d.HasIdentity() {
			continue
		}
		if id, err := d.Identity(); err == nil {
			s.self.ClusterID = cmp.Or(s.self.ClusterID, id.ClusterID)
			if !s.knowsSelf {
				s.self.NodeID, s.knowsSelf = id.NodeID, true
			}
		}
	}
	s.self.ClusterID, s.self.KRaft = cmp.Or(s.self.ClusterID, s.options.ClusterID), s.node.IsKRaft()
	if m := s.metadata; !s.knowsSelf && m != nil && len(m.VoterIDs) == 1 && m.Brokers[m.VoterIDs[0]] != nil &&
		m.OnlyMember(m.VoterIDs[0]) {
		s.self.NodeID, s.knowsSelf = m.VoterIDs[0], true
	}
}

func (s *survey) checkIdentities() {
	s.identify()
	for _, d := range s.dirs {
		for _, f := range s.identityFindings(d) {
			if f != nil {
				f.Path = cmp.Or(f.Path, d.IdentityPath())
				s.addAt(d, f)
			}
		}
	}
	// Against another node's id, every partition would look like a stray.
	if slices.ContainsFunc(s.report.Findings, func(f *Finding) bool { return f.Kind == WrongNodeID }) {
		s.knowsSelf = false
	}
}

func (s *survey) identityFindings(d *store.Dir) []*Finding {
	id, err := d.Identity()
	f := &Finding{Kind: MalformedIdentity, Effect: FailsDir}
	switch {
	case s.underZooKeeper() && (!d.HasIdentity() || d.IdentityIsBlank()):
		return nil // a ZooKeeper broker writes the file
	case !d.HasIdentity() && len(d.Partitions) == 0 && d.MetadataLog() == nil:
		return []*Finding{s.unformatted(d, "it has no meta.properties and no partition")}
	case !d.HasIdentity():
		f.Kind, f.Effect, f.Detail = MissingIdentity, BlocksStart, "it is missing"
	case isIOError(err):
		return []*Finding{s.unreadable(d.IdentityPath(), err)}
	case d.IdentityIsBlank():
		f.Effect, f.Detail = BlocksStart, "it names no node and no version"
	case store.IsDamage(err):
		f.Detail = describe(err)
	case err != nil:
		f.Detail = "it is not a properties file"
	case id.KRaft && id.ClusterID == "":
		f.Detail = "it has no cluster.id"
	default:
		return []*Finding{s.checkNodeID(id), s.checkClusterID(id), s.checkDirectoryID(d, id)}
	}
	return []*Finding{s.rewritable(d, f)}
}

func (s *survey) checkNodeID(id store.Identity) *Finding {
	if id.NodeID == s.self.NodeID {
		return nil
	}
	source := "the node's other dirs say"
	if _, set := s.node.ConfiguredID(); set {
		source = s.node.Static.Place("node.id", "broker.id") + " says"
	}
	return &Finding{
		Kind:   WrongNodeID,
		Effect: BlocksStart,
		Detail: fmt.Sprintf("it is for node %d, and %s %d", id.NodeID, source, s.self.NodeID),
		Advice: "Either the configured id is wrong or this disk is another node's. Fix that, and not this file: the partitions belong to the node that it names.",
	}
}

func (s *survey) checkClusterID(id store.Identity) *Finding {
	if id.ClusterID == "" || id.ClusterID == s.self.ClusterID {
		return nil
	}
	return &Finding{
		Kind:   WrongClusterID,
		Effect: BlocksStart,
		Detail: fmt.Sprintf("it is for cluster %s, and the node's other dirs for %s", id.ClusterID, s.self.ClusterID),
		Advice: "Mount the right disk. If one of the dirs was formatted again, that one is wrong. Never empty or format a dir that holds partitions or metadata.",
	}
}

func (s *survey) checkDirectoryID(d *store.Dir, id store.Identity) *Finding {
	if id.DirectoryID.IsZero() || id.NodeID != s.self.NodeID || id.ClusterID != s.self.ClusterID {
		return nil
	}
	twin := slices.IndexFunc(s.dirs, func(other *store.Dir) bool { return other != d && other.ID() == id.DirectoryID })
	f := &Finding{Kind: WrongDirectoryID, Effect: BlocksStart}
	switch voter := s.voterDirectory(d); {
	case reserved(id.DirectoryID):
		f.Detail = fmt.Sprintf("its directory.id %s is one that Kafka reserves", id.DirectoryID)
	case twin >= 0 && s.knownDirectoryID(d) != id.DirectoryID:
		f.Detail = fmt.Sprintf("its directory.id %s is also that of %s", id.DirectoryID, s.dirs[twin].Path)
		if s.knownDirectoryID(d).IsZero() && s.knownDirectoryID(s.dirs[twin]) != id.DirectoryID {
			f.Advice = "Remove the directory.id line from the file that is the copy. The broker writes a new one."
			return f
		}
	case !voter.IsZero() && voter != id.DirectoryID && len(s.metadata.Voters) == 1:
		f.Detail = fmt.Sprintf("its directory.id is %s, but the only voter has %s, so no controller would be elected",
			id.DirectoryID, voter)
	default:
		return nil
	}
	return s.rewritable(d, f)
}

// reserved reports whether an id is among the first hundred, which mean states and not dirs.
func reserved(id kraft.UUID) bool { return [15]byte(id[:]) == [15]byte{} && id[15] < 100 }

// rewritable gives a finding the fix of a new meta.properties, if the node has what it takes.
func (s *survey) rewritable(d *store.Dir, f *Finding) *Finding {
	switch {
	case !s.self.KRaft:
		f.Advice = "Set broker.id in server.properties to the id that the broker had, then move this file away. A ZooKeeper broker writes a new one."
	case !s.knowsSelf:
		f.Advice = "Nothing here names the node. Pass --server-properties."
	case !s.holdsOurPartitions(d):
		f.Advice = "The metadata does not show that the dir's partitions are this node's. Check that it is the right disk, and that the metadata dir is given."
	case s.self.ClusterID == "":
		f.Advice = "No other file holds the cluster's id. Take it from another node's meta.properties or the broker's old log; a node that is a whole cluster may take a new one."
		f.Command = s.command("log-dirs", "repair", "--cluster-id", "ID")
	default:
		id := s.self
		id.DirectoryID = cmp.Or(s.knownDirectoryID(d), kraft.NewUUID())
		f.fix = &fix{stage: restoreIdentity, action: "write_meta_properties",
			does: fmt.Sprintf("write it for node %d of cluster %s", id.NodeID, id.ClusterID),
			run:  quick(func(w *store.Writer) error { return w.SetIdentity(d, id) })}
	}
	return f
}

// holdsOurPartitions keeps another node's or cluster's disk from being adopted.
func (s *survey) holdsOurPartitions(d *store.Dir) bool {
	return len(d.Partitions) == 0 || d.MetadataLog() != nil && s.metadata != nil ||
		slices.ContainsFunc(d.Partitions, func(p *store.Partition) bool { return s.assignment(p) != nil })
}

// assignment returns the partition whose topic id p carries, if it is this node's to hold.
func (s *survey) assignment(p *store.Partition) *kraft.Partition {
	if s.metadata == nil {
		return nil
	}
	id, _ := p.TopicID() // zero is no topic's
	return s.replicaOf(s.metadata.TopicByID(id), p.Partition)
}

func (s *survey) replicaOf(topic *kraft.Topic, partition int32) *kraft.Partition {
	if topic == nil || topic.Partitions[partition] == nil ||
		!slices.Contains(topic.Partitions[partition].Replicas, s.self.NodeID) {
		return nil
	}
	return topic.Partitions[partition]
}

func (s *survey) voterDirectory(d *store.Dir) kraft.UUID {
	if s.metadata != nil && d == s.metadata.Log.Dir {
		for _, voter := range s.metadata.Voters {
			if voter.ID == s.self.NodeID {
				return voter.DirectoryID
			}
		}
	}
	return kraft.UUID{}
}

// knownDirectoryID returns the id under which the metadata knows a dir, or zero:
// as a voter, or as the place of most of its partitions.
func (s *survey) knownDirectoryID(d *store.Dir) kraft.UUID {
	if voter := s.voterDirectory(d); !voter.IsZero() {
		return voter
	}
	known := s.placeOfMost(d)
	for _, other := range s.dirs {
		if other != d && other.ID() == known && (d.ID() != known || s.placeOfMost(other) == known) {
			return kraft.UUID{} // it is taken, and the partitions were brought here by hand
		}
	}
	return known
}

func (s *survey) placeOfMost(d *store.Dir) kraft.UUID {
	votes := map[kraft.UUID]int{}
	for _, p := range d.Partitions {
		if assigned := s.assignment(p); assigned != nil {
			id := assigned.Directory(s.self.NodeID)
			if votes[id]++; votes[id]*2 > len(d.Partitions) && !reserved(id) {
				return id
			}
		}
	}
	return kraft.UUID{}
}
