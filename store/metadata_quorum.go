package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdir/store/kraft"
	"kdir/store/record"
)

// readQuorumState returns the epoch of the last election, and the voters of a static quorum.
// Along with an error it returns the fields that could be read.
func (l *Log) readQuorumState() (epoch int32, voters []int32, err error) {
	var state struct {
		LeaderEpoch   int32 `json:"leaderEpoch"`
		CurrentVoters []struct {
			VoterID int32 `json:"voterId"`
		} `json:"currentVoters"`
	}
	data, err := l.readFile(l.join(quorumStateName), maxTextBytes)
	if err == nil {
		err = json.Unmarshal(data, &state)
	}
	for _, voter := range state.CurrentVoters {
		voters = append(voters, voter.VoterID)
	}
	slices.Sort(voters)
	return state.LeaderEpoch, voters, err
}

// CheckQuorumState says why a controller cannot read the metadata log's quorum-state. It may be absent.
func (l *Log) CheckQuorumState() error {
	path := l.join(quorumStateName)
	data, err := l.readFile(path, maxTextBytes)
	if isMissing(err) {
		return nil
	} else if err != nil {
		return err
	}
	var state struct {
		Version *int `json:"data_version"`
	}
	if json.Unmarshal(data, &state) != nil || state.Version == nil {
		return damaged(path, 0, record.BadHeader, "%.20q is not the JSON of an election", data)
	}
	return nil
}

// ensureQuorumState gives a log that no controller has led a quorum-state, in
// which nobody leads or has voted. A controller warns if its log is ahead of that file.
func (l *Log) ensureQuorumState(m *Metadata, epoch int32) error {
	if slices.ContainsFunc(l.Files, func(f *File) bool { return f.Name() == quorumStateName }) {
		return nil
	}
	return l.putQuorumState(m, epoch)
}

// ResetQuorumState writes quorum-state anew on a node that is the only voter.
func (w *Writer) ResetQuorumState(m *Metadata) error {
	if len(m.VoterIDs) != 1 {
		return errors.New("other controllers may depend on this node's last vote")
	}
	return m.Log.putQuorumState(m, m.epoch)
}

func (l *Log) putQuorumState(m *Metadata, epoch int32) error {
	var static []int32
	if len(m.Voters) == 0 {
		static = m.VoterIDs
	}
	return l.putDurably(l.join(quorumStateName), l.fileModel(), quorumState(epoch, static))
}

// quorumState is an election in which nobody leads or has voted. Only a static quorum lists its voters.
func quorumState(epoch int32, staticVoters []int32) []byte {
	if len(staticVoters) == 0 {
		return fmt.Appendf(nil, `{"leaderId":-1,"leaderEpoch":%d,"votedId":-1,"votedDirectoryId":"%s","data_version":1}`,
			epoch, kraft.UUID{})
	}
	voters := make([]string, len(staticVoters))
	for i, id := range staticVoters {
		voters[i] = fmt.Sprintf(`{"voterId":%d}`, id)
	}
	return fmt.Appendf(
		nil,
		`{"clusterId":"","leaderId":-1,"leaderEpoch":%d,"votedId":-1,"appliedOffset":0,"currentVoters":[%s],"data_version":0}`,
		epoch,
		strings.Join(voters, ","),
	)
}
