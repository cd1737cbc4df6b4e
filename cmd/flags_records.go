package cmd

import (
	"github.com/spf13/pflag"

	"kdir/pkg/core/payload"
	"kdir/store/record"
)

func addOffsetRange(flags *pflag.FlagSet, from, to *record.Offset) {
	flags.Var(wholeNumberFlag(from, 0), "offset", "start at offset `N`")
	flags.Var(wholeNumberFlag(to, 0), "to-offset", "stop after offset `N`")
	flags.Lookup("offset").DefValue, flags.Lookup("to-offset").DefValue = "", ""
}

func addRecordDisplay(flags *pflag.FlagSet, encoding *payload.Encoding, full *bool) {
	flags.Var(choiceFlag(encoding, payload.Text, payload.Base64), "encoding",
		"`ENCODING` of keys and values in JSON: text or base64")
	flags.BoolVar(full, "full", false, "do not cut long keys and values short in the table")
}
