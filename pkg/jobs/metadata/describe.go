package metadata

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Description is one copy of the metadata in outline.
type Description struct {
	ClusterID  string           `json:"cluster_id"`
	NodeID     int32            `json:"node_id"`
	Taken      *time.Time       `json:"backup_time"` // nil for a node
	Quorum     string           `json:"quorum"`      // static or dynamic
	Voters     []Voter          `json:"voters"`
	Brokers    []Broker         `json:"brokers"`
	Features   map[string]int16 `json:"features"`
	Snapshot   *store.LogPoint  `json:"snapshot"` // nil if there is none
	End        store.LogPoint   `json:"end"`
	Topics     int              `json:"topics"`
	Partitions int              `json:"partitions"`
	kraft.Access

	now    time.Time
	damage string
}

// Broker is a broker's registration.
type Broker struct {
	ID        int32        `json:"id"`
	Fenced    bool         `json:"fenced"`
	Rack      string       `json:"rack"`
	Listeners []string     `json:"listeners"`
	LogDirs   []kraft.UUID `json:"log_dir_ids"`
	Replicas  int          `json:"replicas"`
}

// DescribeNode describes a node's copy. It reads no partition.
func DescribeNode(ctx context.Context, node *store.Node, now time.Time) (*Description, error) {
	s, err := identify(node, store.Options{}, now)
	if err != nil {
		return nil, err
	}
	if err := s.readCopy(ctx, node.MetadataLog); err != nil {
		return nil, err
	}
	if s.Copy == nil {
		return nil, s.copyErr
	}
	return s.Describe(now)
}

// Describe describes the survivor's copy.
func (s *Survivor) Describe(now time.Time) (*Description, error) {
	if s.Copy == nil {
		return nil, fmt.Errorf("%s holds no metadata, only the inventory of %s of node %d: %s",
			s.source, ui.Count(s.replicaCount(), "partition"), s.NodeID, s.NoCopy)
	}
	state := s.Copy.state
	d := &Description{
		ClusterID: s.ClusterID,
		NodeID:    s.NodeID,
		Quorum:    dynamicQuorum,
		Voters:    s.Copy.Voters,
		Features:  maps.Clone(state.Features),
		End:       s.Copy.End,
		Topics:    len(state.Topics),
		Access:    state.Access(),
		now:       now,
		damage:    s.Copy.Damage,
	}
	if s.isBackup() && s.NodeID != noNode {
		d.Taken = &s.Taken
	}
	if s.Copy.Start.Offset > 0 {
		d.Snapshot = &s.Copy.Start
	}
	if len(d.Voters) > 0 {
		d.Features["kraft.version"] = 1
	} else {
		d.Quorum, d.Voters = staticQuorum, s.staticVoters()
	}
	replicas := map[int32]int{}
	for _, topic := range state.Topics {
		d.Partitions += len(topic.Partitions)
		for _, p := range topic.Partitions {
			for _, id := range p.Replicas {
				replicas[id]++
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(state.Brokers)) {
		b := state.Brokers[id]
		broker := Broker{ID: id, Fenced: b.Fenced, Rack: b.Rack, LogDirs: b.LogDirs, Replicas: replicas[id]}
		for _, e := range b.Endpoints {
			broker.Listeners = append(broker.Listeners, e.Listener+"://"+e.Address())
		}
		d.Brokers = append(d.Brokers, broker)
	}
	return d, nil
}

func (s *Survivor) staticVoters() []Voter {
	if voters, err := parseVoters(s.Settings[keyVoters]); err == nil {
		return voters
	}
	var voters []Voter
	for _, id := range s.Copy.StaticVoters {
		voters = append(voters, Voter{ID: id})
	}
	return voters
}

// Verdict fails if damage hides a part of the copy.
func (d *Description) Verdict() error {
	if d.damage == "" {
		return nil
	}
	return errors.New(d.damage)
}

// Print implements ui.Result.
func (d *Description) Print(page *ui.Page) {
	owner, reach, snapshot := "node "+nodeText(d.NodeID), pointText(d.End), "none"
	if d.Taken != nil {
		owner += ", in a backup of " + units.FormatTime(*d.Taken)
	}
	if age := d.now.Sub(d.End.Time.Time()); d.End.Time > 0 && age >= 0 {
		reach += ", " + units.FormatAge(age.Milliseconds()) + " ago"
	}
	if d.Snapshot != nil {
		snapshot = pointText(*d.Snapshot)
	}
	var features []string
	for _, name := range slices.Sorted(maps.Keys(d.Features)) {
		features = append(features, fmt.Sprintf("%s=%d", name, d.Features[name]))
	}
	page.Fields("Cluster id", d.ClusterID, "Copy of", owner, "Reaches", reach, "Newest snapshot", snapshot,
		"Features", strings.Join(features, ", "), "Holds", holdings(d.Topics, d.Partitions, d.Access))

	page.Heading("Voters of the %s quorum", d.Quorum)
	if len(d.Voters) == 0 {
		page.Line("Unknown: they are in server.properties.")
	}
	page.Table(votersTable(d.Voters))

	page.Heading("Brokers, as this copy last saw them")
	if len(d.Brokers) == 0 {
		page.Line("None has registered.")
	}
	brokers := ui.NewTable(ui.Right("ID"), ui.Left("STATE"), ui.Right("REPLICAS"), ui.Left("RACK").Drop(1), ui.Left("LISTENERS"))
	for _, b := range d.Brokers {
		state := "active"
		if b.Fenced {
			state = "fenced"
		}
		brokers.Row(ui.Int(b.ID), state, units.FormatCount(b.Replicas), orDash(&b.Rack), strings.Join(b.Listeners, ", "))
	}
	page.Table(brokers)
}

func votersTable(voters []Voter) *ui.Table {
	table := ui.NewTable(ui.Right("ID"), ui.Left("ADDRESS"), ui.Left("DIRECTORY ID"))
	for _, v := range voters {
		address, directory := "?", "-"
		if v.Host != "" {
			address = v.address()
		}
		if !v.DirectoryID.IsZero() {
			directory = v.DirectoryID.String()
		}
		table.Row(ui.Int(v.ID), address, directory)
	}
	return table
}

func holdings(topics, partitions int, access kraft.Access) string {
	return strings.Join([]string{
		ui.Count(topics, "topic"),
		ui.Count(partitions, "partition"),
		ui.Count(access.ACLs, "ACL"),
		ui.Count(access.SCRAMCredentials, "SCRAM credential"),
		ui.Count(access.Quotas, "quota"),
		ui.Count(access.DelegationTokens, "delegation token"),
	}, ", ")
}

func pointText(p store.LogPoint) string {
	text := fmt.Sprintf("offset %d, epoch %d", p.Offset, p.Epoch)
	if p.Time > 0 {
		text += ", " + timeText(p.Time)
	}
	return text
}

// timeText also prints 0 as no time: a snapshot made from partitions alone has no time.
func timeText(t record.Timestamp) string {
	if t <= 0 {
		return "-"
	}
	return units.FormatTimestamp(int64(t))
}

func nodeText(id int32) string {
	if id == noNode {
		return "?"
	}
	return ui.Int(id)
}

func orDash(text *string) string {
	if text == nil || *text == "" {
		return "-"
	}
	return *text
}
