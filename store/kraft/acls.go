package kraft

import (
	"maps"
	"slices"
)

// ACL is one binding, with the numbers that Kafka's protocol gives to its kinds.
type ACL struct {
	ResourceType, PatternType, Operation, Permission int8
	ResourceName, Principal, Host                    string
}

// ACLs returns the bindings in force.
func (s *State) ACLs() (acls []ACL) {
	for _, key := range slices.SortedFunc(maps.Keys(s.kept), keptKey.compare) {
		if key.recordType != typeACL {
			continue
		}
		r := fieldsOf(s.kept[key][0])
		r.UUID()
		acls = append(acls, ACL{
			ResourceType: r.Int8(), ResourceName: r.Text(), PatternType: r.Int8(),
			Principal: r.Text(), Host: r.Text(), Operation: r.Int8(), Permission: r.Int8(),
		})
	}
	return acls
}
