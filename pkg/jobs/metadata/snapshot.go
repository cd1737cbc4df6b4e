package metadata

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// The snapshot leads every survivor by at least one of each step. They are large,
// because a node that was not given may be years of idle records ahead of an old
// backup, and a controller without a majority raises its epoch every second.
const (
	offsetStep   = 1_000_000_000
	epochStep    = 1_000_000
	producerStep = 1_000_000_000
)

// isSeed reports whether the copy is a snapshot that a recovery wrote, with no record after it.
func (c *Copy) isSeed() bool {
	return !c.amended && c.End.Offset == c.Start.Offset && c.End.Offset > offsetStep && c.End.Epoch%epochStep == 0
}

func (p *Plan) planController() error {
	if err := p.chooseVoters(); err != nil {
		return err
	}
	if err := p.planIdentities(); err != nil {
		return err
	}
	if err := p.findUnseen(); err != nil {
		return err
	}
	var voters []kraft.Voter
	for _, v := range p.Voters {
		if p.Quorum == dynamicQuorum {
			voters = append(voters, v.kraft())
		} else {
			p.seed.StaticVoters = append(p.seed.StaticVoters, v.ID)
		}
	}
	var values [][]byte
	var err error
	at := p.best.End
	if p.reusesSeed() {
		values = p.state.Values()
	} else if at, values, err = p.advance(voters); err != nil {
		return err
	}
	p.seed.At = at
	if p.seed.Snapshot, err = kraft.EncodeSnapshot(values, voters, at.Epoch, at.Time); err != nil {
		return err
	}
	p.Snapshot = &Snapshot{
		LogPoint:   at,
		Path:       p.home.SnapshotPath(at),
		SHA256:     fmt.Sprintf("%x", sha256.Sum256(p.seed.Snapshot)),
		Bytes:      int64(len(p.seed.Snapshot)),
		Topics:     len(p.state.Topics),
		Partitions: len(p.placed),
		Access:     p.state.Access(),
	}
	if p.best.isSeed() && !p.reusesSeed() {
		p.warn("This is not the snapshot of the earlier recovery. Give every new controller this one before any starts.")
	}
	old, finished, err := p.home.ReplacedBy(p.seed)
	for _, f := range old {
		p.SetAside = append(p.SetAside, f.Path()+store.AsideSuffix)
	}
	p.inPlace = finished && p.own.Copy != nil && p.own.Copy.End == at
	return err
}

// reusesSeed reports whether the best copy is another new controller's, and still right. Then this one gets the same bytes.
func (p *Plan) reusesSeed() bool {
	sameVoters := slices.Equal(p.Voters, p.best.Voters) || p.Quorum == staticQuorum
	return p.best.isSeed() && sameVoters && len(p.Corrections) == 0 && p.highestProducer < p.state.NextProducerID
}

// advance moves the state ahead of all that any node can have seen, and returns its place and its records.
func (p *Plan) advance(voters []kraft.Voter) (store.LogPoint, [][]byte, error) {
	for _, at := range p.placed {
		at.advance()
		// A follower never fetches from a leader that registers after it has started. So the controller must
		// elect that one, which it does from the ISR. With ELR on it would empty the ISR, and elects anew anyway.
		if p.state.Brokers[at.state.Leader] == nil && p.state.Features[kraft.FeatureELR] == 0 {
			at.state.Leader = kraft.NoLeader
		}
	}
	var offset record.Offset
	var epoch int64
	next := max(p.highestProducer, p.state.NextProducerID)
	for _, s := range p.survivors {
		if s.Tail != nil {
			offset, epoch = max(offset, s.Tail.End.Offset), max(epoch, int64(s.Tail.End.Epoch))
		}
		if c := s.Copy; c != nil {
			offset, epoch, next = max(offset, c.End.Offset), max(epoch, int64(c.HighestEpoch)), max(next, c.state.NextProducerID)
		}
	}
	// A new producer with an old id would have its records acknowledged and dropped as duplicates.
	p.state.NextProducerID = (next/producerStep + 2) * producerStep
	if epoch = (epoch/epochStep + 2) * epochStep; epoch > math.MaxInt32-epochStep {
		return store.LogPoint{}, nil, errors.New("the survivors' epochs are too close to the largest that Kafka can count")
	}
	// The content decides the last digits. Raft takes two snapshots of one name for the same, and would diverge without an error.
	values, digest := p.state.Values(), sha256.New()
	for _, value := range append(slices.Clip(values), []byte(kraft.VotersText(voters))) {
		digest.Write(value)
	}
	offset = (offset/offsetStep+2)*offsetStep + record.Offset(binary.BigEndian.Uint64(digest.Sum(nil))%(offsetStep/10))
	return store.LogPoint{Offset: offset, Epoch: int32(epoch), Time: max(p.best.End.Time, 0)}, values, nil
}
