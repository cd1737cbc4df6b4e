package kraft

import (
	"iter"
	"maps"
	"math"
)

// QuotaEntity is the user, client or address that a quota applies to.
type QuotaEntity struct{ User, ClientID, IP QuotaName }

// QuotaName is one part of a QuotaEntity. The zero value means that the entity lacks this part.
type QuotaName struct {
	Name    string
	Present bool
	Default bool // it applies to all that have no quota of their own
}

// Parts returns the three by Kafka's names for them.
func (e *QuotaEntity) Parts() map[string]*QuotaName {
	return map[string]*QuotaName{"user": &e.User, "client-id": &e.ClientID, "ip": &e.IP}
}

// Set fills in a part as Kafka's records and requests have it, with nil for the default.
func (e *QuotaEntity) Set(kind string, name *string) {
	if part := e.Parts()[kind]; part != nil && name == nil {
		*part = QuotaName{Present: true, Default: true}
	} else if part != nil {
		*part = QuotaName{Name: *name, Present: true}
	}
}

// All is the reverse of Set.
func (e QuotaEntity) All() iter.Seq2[string, *string] {
	return func(yield func(string, *string) bool) {
		for _, kind := range []string{"user", "client-id", "ip"} {
			part := e.Parts()[kind]
			name := &part.Name
			if part.Default {
				name = nil
			}
			if part.Present && !yield(kind, name) {
				return
			}
		}
	}
}

// QuotaRecord sets or removes one quota.
type QuotaRecord struct {
	Entity QuotaEntity
	Key    string
	Value  float64
	Remove bool
}

// Credential names one of a user's SCRAM credentials. The Mechanism is 1 for SHA-256, and 2 for SHA-512.
type Credential struct {
	User      string
	Mechanism int8
}

// CredentialRecord sets a credential or, with no Iterations, removes it. Decode leaves the secrets out.
type CredentialRecord struct {
	Credential
	Salt, StoredKey, ServerKey []byte
	Iterations                 int32
}

// Resource names something other than a topic or a broker that has configs.
type Resource struct {
	Type ResourceType
	Name string
}

// The other resources.
const (
	ResourceClientMetrics ResourceType = 16
	ResourceGroup         ResourceType = 32
)

// LevelSCRAM is the level of metadata.version from which the metadata holds credentials.
const LevelSCRAM int16 = 11

func (r *reader) quotaRecord() *QuotaRecord {
	q := &QuotaRecord{}
	for n := r.Length(1); n > 0 && r.Err == nil; n-- {
		q.Entity.Set(r.Text(), r.NullableText())
		r.SkipTags()
	}
	q.Key, q.Value, q.Remove = r.Text(), math.Float64frombits(uint64(r.Int64())), r.Bool()
	return q
}

func (r *reader) credentialRecord(removes bool) *CredentialRecord {
	c := &CredentialRecord{Credential: Credential{r.Text(), r.Int8()}}
	if !removes {
		_, _, _ = r.Text(), r.Text(), r.Text()
		c.Iterations = r.Int32()
	}
	return c
}

// Encode implements Encodable.
func (q *QuotaRecord) Encode(int16) []byte {
	w := newFrame(typeQuota, 0)
	w.uvarint(len(maps.Collect(q.Entity.All())) + 1)
	for kind, name := range q.Entity.All() {
		w.string(kind)
		w.nullableString(name)
		w.noTags()
	}
	w.string(q.Key)
	w.int64(int64(math.Float64bits(q.Value)))
	if q.Remove {
		w.int8(1)
	} else {
		w.int8(0)
	}
	w.noTags()
	return w.bytes
}

// Encode implements Encodable.
func (c *CredentialRecord) Encode(int16) []byte {
	w := newFrame(typeSCRAM, 0)
	if c.Iterations == 0 {
		w = newFrame(typeRemoveSCRAM, 0)
	}
	w.string(c.User)
	w.int8(c.Mechanism)
	if c.Iterations != 0 {
		for _, secret := range [][]byte{c.Salt, c.StoredKey, c.ServerKey} {
			w.string(string(secret))
		}
		w.int32(c.Iterations)
	}
	w.noTags()
	return w.bytes
}

func (q *QuotaRecord) applyTo(m *Image) error {
	if m.Quotas[q.Entity] == nil {
		m.Quotas[q.Entity] = map[string]float64{}
	}
	if m.Quotas[q.Entity][q.Key] = q.Value; q.Remove {
		delete(m.Quotas[q.Entity], q.Key)
	}
	if len(m.Quotas[q.Entity]) == 0 {
		delete(m.Quotas, q.Entity)
	}
	return nil
}

func (c *CredentialRecord) applyTo(m *Image) error {
	if m.Credentials[c.Credential] = c.Iterations; c.Iterations == 0 {
		delete(m.Credentials, c.Credential)
	}
	return nil
}
