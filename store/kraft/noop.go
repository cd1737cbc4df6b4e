package kraft

// typeNoOp is the record that an active controller appends twice a second.
const typeNoOp = 20

// IsNoOp reports whether a data record is a NoOpRecord. Only a running controller writes those.
func IsNoOp(value []byte) bool {
	recordType, _, err := newReader(value).frame()
	return err == nil && recordType == typeNoOp
}
