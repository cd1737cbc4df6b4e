package produce

import (
	"errors"
	"fmt"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/payload"
	"kdir/store/record"
)

// marks are what a line of records read says about its record, other than the bytes.
type marks struct {
	aborted, undecided bool
	encoding           payload.Encoding // "" if the line names none
	// decoded, framed and raw hold keyField, valueField or both. A framed field has a schema
	// id, and a raw one could not be decoded. Older releases wrote only those two marks.
	decoded, framed, raw field
	// fromKcat is set for a line of kcat -J, which is never base64.
	fromKcat bool
}

// check refuses a line that does not give the record as a consumer of the original gets it.
func (m *marks) check() error {
	if m.encoding != payload.Base64 {
		m.decoded |= m.framed &^ m.raw
	}
	switch {
	case m.aborted:
		return nil
	case m.undecided:
		return errors.New(
			"its transaction is still open, or the outcome could not be read, so a copy could commit what is aborted; read with --isolation-level read_committed",
		)
	case m.decoded&valueField != 0:
		return errDecoded("value")
	case m.decoded&keyField != 0:
		return errDecoded("key")
	}
	return nil
}

func errDecoded(name string) error {
	return fmt.Errorf(
		"its %s was decoded, and is not the record's bytes; add --encoding base64 to records read, which keeps them under any --where. "+
			"To store the decoded text, pass the lines through jq -c 'del(.%[1]s_decoded, .%[1]s_schema_id)'",
		name,
	)
}

// unmarked finds base64 in lines that name no encoding, as older releases printed them.
type unmarked struct{ base64, text bool }

func (u *unmarked) look(r *record.Record) {
	if u.text {
		return
	}
	if payload.LooksLikeBase64(r) {
		u.base64 = true
	} else {
		u.text = !payload.MayBeBase64(r)
	}
}

func (u *unmarked) check(input string) error {
	if u.base64 && !u.text {
		return failure.Invalid(
			"every key and value in %s looks like base64; pass --encoding base64 to decode them, or --encoding text to store that text\nNothing was appended",
			input,
		)
	}
	return nil
}
