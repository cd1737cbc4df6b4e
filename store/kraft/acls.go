package kraft

import (
	"cmp"
	"slices"
	"strings"
)

// ACL is one binding. Its JSON, which backups store, has Kafka's names: TOPIC, LITERAL, READ, ALLOW.
type ACL struct {
	ACLPattern
	Principal  string        `json:"principal"`
	Host       string        `json:"host"`
	Operation  ACLOperation  `json:"operation"`
	Permission ACLPermission `json:"permission"`
}

// ACLPattern is the resources that an ACL is about.
type ACLPattern struct {
	ResourceType ACLResourceType `json:"resource_type"`
	ResourceName string          `json:"resource_name"`
	PatternType  ACLPatternType  `json:"pattern_type"`
}

// ACLWildcard stands for every host, for every resource as a literal name, and for every user after "User:".
const ACLWildcard = "*"

// IsPrincipalList reports whether what Kafka reads as one principal was meant as several.
func IsPrincipalList(principal string) bool {
	_, name, _ := strings.Cut(principal, ":")
	return strings.Contains(name, "User:")
}

// IsMisspeltPrincipal reports whether a principal matches nobody, since Kafka compares its case and its blanks too.
func IsMisspeltPrincipal(principal string) bool {
	kind, name, _ := strings.Cut(principal, ":")
	return kind != "User" && strings.EqualFold(strings.TrimSpace(kind), "User") || name == "" || name != strings.TrimSpace(name)
}

// ClusterPattern is the one resource of type ACLCluster.
var ClusterPattern = ACLPattern{ACLCluster, "kafka-cluster", ACLLiteral}

// These have the numbers of Kafka's protocol.
type (
	ACLResourceType int8
	ACLPatternType  int8
	ACLOperation    int8
	ACLPermission   int8
)

// The types of resource.
const (
	ACLTopic ACLResourceType = iota + 2
	ACLGroup
	ACLCluster
	ACLTransactionalID
	ACLDelegationToken
	ACLUser
)

// The types of pattern. Only a filter can have the first two.
const (
	ACLAnyPattern ACLPatternType = iota + 1
	ACLMatch
	ACLLiteral
	ACLPrefixed
)

// The operations.
const (
	OpAll ACLOperation = iota + 2
	OpRead
	OpWrite
	OpCreate
	OpDelete
	OpAlter
	OpDescribe
	OpClusterAction
	OpDescribeConfigs
	OpAlterConfigs
	OpIdempotentWrite
	OpCreateTokens
	OpDescribeTokens
	OpTwoPhaseCommit
)

// The permissions.
const (
	ACLDeny ACLPermission = iota + 2
	ACLAllow
)

// enumNames are the names of an enum of Kafka's, by number. Kafka too reads any other number or name as UNKNOWN.
type enumNames[T ~int8] []string

var (
	aclResourceNames = enumNames[ACLResourceType]{
		"UNKNOWN", "ANY", "TOPIC", "GROUP", "CLUSTER", "TRANSACTIONAL_ID", "DELEGATION_TOKEN", "USER",
	}
	aclPatternNames   = enumNames[ACLPatternType]{"UNKNOWN", "ANY", "MATCH", "LITERAL", "PREFIXED"}
	aclOperationNames = enumNames[ACLOperation]{
		"UNKNOWN", "ANY", "ALL", "READ", "WRITE", "CREATE", "DELETE", "ALTER", "DESCRIBE", "CLUSTER_ACTION",
		"DESCRIBE_CONFIGS", "ALTER_CONFIGS", "IDEMPOTENT_WRITE", "CREATE_TOKENS", "DESCRIBE_TOKENS", "TWO_PHASE_COMMIT",
	}
	aclPermissionNames = enumNames[ACLPermission]{"UNKNOWN", "ANY", "DENY", "ALLOW"}
)

func (e enumNames[T]) name(number T) string {
	if number < 0 || int(number) >= len(e) {
		number = 0
	}
	return e[number]
}

func (e enumNames[T]) read(name []byte, into *T) error {
	*into = T(max(0, slices.Index(e, string(name))))
	return nil
}

func (t ACLResourceType) String() string { return aclResourceNames.name(t) }
func (t ACLPatternType) String() string  { return aclPatternNames.name(t) }
func (o ACLOperation) String() string    { return aclOperationNames.name(o) }
func (p ACLPermission) String() string   { return aclPermissionNames.name(p) }

func (t ACLResourceType) MarshalText() ([]byte, error) { return []byte(t.String()), nil }
func (t ACLPatternType) MarshalText() ([]byte, error)  { return []byte(t.String()), nil }
func (o ACLOperation) MarshalText() ([]byte, error)    { return []byte(o.String()), nil }
func (p ACLPermission) MarshalText() ([]byte, error)   { return []byte(p.String()), nil }

func (t *ACLResourceType) UnmarshalText(name []byte) error { return aclResourceNames.read(name, t) }
func (t *ACLPatternType) UnmarshalText(name []byte) error  { return aclPatternNames.read(name, t) }
func (o *ACLOperation) UnmarshalText(name []byte) error    { return aclOperationNames.read(name, o) }
func (p *ACLPermission) UnmarshalText(name []byte) error   { return aclPermissionNames.read(name, p) }

// Noun returns the type for a sentence: "transactional id".
func (t ACLResourceType) Noun() string {
	return strings.ToLower(strings.ReplaceAll(t.String(), "_", " "))
}

// Verb returns "allow" or "deny".
func (p ACLPermission) Verb() string { return strings.ToLower(p.String()) }

// Title returns the operation as people type it: "DescribeConfigs".
func (o ACLOperation) Title() (title string) {
	for word := range strings.SplitSeq(o.String(), "_") {
		title += word[:1] + strings.ToLower(word[1:])
	}
	return title
}

// Covers reports whether an ACL with this pattern applies to a resource.
func (p ACLPattern) Covers(kind ACLResourceType, name string) bool {
	if p.PatternType == ACLPrefixed {
		return p.ResourceType == kind && strings.HasPrefix(name, p.ResourceName)
	}
	return p.ResourceType == kind && (p.ResourceName == name || p.ResourceName == ACLWildcard)
}

// Compare orders ACLs by resource, and then by principal.
func (a ACL) Compare(b ACL) int {
	return cmp.Or(
		cmp.Compare(a.ResourceType, b.ResourceType),
		cmp.Compare(a.ResourceName, b.ResourceName),
		cmp.Compare(a.PatternType, b.PatternType),
		cmp.Compare(a.Principal, b.Principal),
		cmp.Compare(a.Host, b.Host),
		cmp.Compare(a.Permission, b.Permission),
		cmp.Compare(a.Operation, b.Operation),
	)
}

// ACLRecord adds an ACL.
type ACLRecord struct {
	ID UUID
	ACL
}

// RemoveACLRecord removes an ACL.
type RemoveACLRecord struct{ ID UUID }

func (r *reader) aclRecord() *ACLRecord {
	return &ACLRecord{r.UUID(), ACL{
		ACLPattern{ACLResourceType(r.Int8()), r.Text(), ACLPatternType(r.Int8())},
		r.Text(), r.Text(), ACLOperation(r.Int8()), ACLPermission(r.Int8()),
	}}
}

// Encode implements Encodable.
func (a *ACLRecord) Encode(int16) []byte {
	w := newFrame(typeACL, 0)
	w.uuid(a.ID)
	w.int8(int8(a.ResourceType))
	w.string(a.ResourceName)
	w.int8(int8(a.PatternType))
	w.string(a.Principal)
	w.string(a.Host)
	w.int8(int8(a.Operation))
	w.int8(int8(a.Permission))
	w.noTags()
	return w.bytes
}

// Encode implements Encodable.
func (a *RemoveACLRecord) Encode(int16) []byte {
	w := newFrame(typeRemoveACL, 0)
	w.uuid(a.ID)
	w.noTags()
	return w.bytes
}

func (a *ACLRecord) applyTo(m *Image) error {
	m.ACLs[a.ID] = a.ACL
	return nil
}

func (a *RemoveACLRecord) applyTo(m *Image) error {
	if _, known := m.ACLs[a.ID]; !known {
		m.noteMismatch("it removes the unknown ACL %s", a.ID)
	}
	delete(m.ACLs, a.ID)
	return nil
}
