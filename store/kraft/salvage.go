package kraft

// IsSelfContained reports whether a data record is still true after records before it were lost.
// A change to a partition or a broker is not: it builds on the changes before it.
func IsSelfContained(value []byte) bool {
	switch recordType, _, err := newReader(value).frame(); recordType {
	case typeTopic, typePartition, typeRemoveTopic, typeConfig, typeFeatureLevel, typeProducerIDs, typeQuota,
		typeACL, typeRemoveACL, typeSCRAM, typeRemoveSCRAM, typeToken, typeRemoveToken,
		typeBeginTransaction, typeEndTransaction, typeAbortTransaction:
		return err == nil
	}
	return false
}

// ApplyPastGap replays self-contained records, although some before or between them are lost.
// It skips those that depend on a lost record. The configs of a topic whose
// creation is lost stay in TopicConfigs, and are in no snapshot until the topic is added.
func (s *State) ApplyPastGap(values [][]byte) {
	held, open := s.held.records, s.held.open
	s.held = transaction[[]byte]{}
	for _, value := range values {
		decoded, _ := Decode(value) // ApplyValue fails the same way
		switch mark, isMark := decoded.(transactionMark); {
		case !isMark && open:
			held = append(held, value)
		case !isMark:
			s.applySelfContained(value)
		default:
			if mark != abortTransaction {
				for _, value := range held {
					s.applySelfContained(value)
				}
			}
			held, open = nil, mark == beginTransaction
		}
	}
	for _, value := range held { // if the end is lost, every later record has waited for it
		s.applySelfContained(value)
	}
}

func (s *State) applySelfContained(value []byte) {
	switch decoded, _ := Decode(value); r := decoded.(type) {
	case *TopicRecord: // whatever had the name was deleted in a gap
		if old := s.Topics[r.Name]; old != nil {
			_ = s.ApplyRecord(&RemoveTopicRecord{old.ID}) // it exists
		}
		delete(s.TopicConfigs, r.Name)
	case *RemoveTopicRecord:
		s.removed[r.ID] = true
	}
	_ = s.ApplyValue(value) // it fails for a record that needs a lost one
}
