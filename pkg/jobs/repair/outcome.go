package repair

import (
	"fmt"
	"strconv"

	"kdir/pkg/base/lazy"
	"kdir/store/record"
)

// outcome is how a transaction ended.
type outcome string

const (
	unknown   outcome = ""
	committed outcome = "commit"
	aborted   outcome = "abort"
	stillOpen outcome = "open" // it did not end in the damage
)

// Outcomes are the user's answers for transactions whose outcome the disk does not show.
type Outcomes struct {
	named  map[transactionName]outcome
	others outcome
}

// transactionName is a partition's name and the first offset that is in question.
type transactionName struct {
	partition string
	first     record.Offset
}

func (n transactionName) String() string { return fmt.Sprintf("%s:%d", n.partition, n.first) }

var answerPattern = lazy.Regexp(`^(?:(.+-\d+):(\d{1,18})=)?(commit|abort|open)$`)

// ParseOutcomes reads answers such as "ledger-0:16=commit". A bare "commit" is for all that are not named.
func ParseOutcomes(answers []string) (Outcomes, error) {
	o := Outcomes{named: map[transactionName]outcome{}}
	for _, answer := range answers {
		parts := answerPattern().FindStringSubmatch(answer)
		if parts == nil {
			return Outcomes{}, fmt.Errorf("%q is not commit, abort or open, alone or as in ledger-0:16=commit", answer)
		}
		earlier, chosen := o.others, outcome(parts[3])
		if parts[1] == "" {
			o.others = chosen
		} else {
			first, _ := strconv.ParseInt(parts[2], 10, 64) // 18 digits fit
			name := transactionName{parts[1], record.Offset(first)}
			earlier, o.named[name] = o.named[name], chosen
		}
		if earlier != unknown && earlier != chosen {
			return Outcomes{}, fmt.Errorf("%q contradicts the earlier answer, %s", answer, earlier)
		}
	}
	return o, nil
}

func (o Outcomes) of(name transactionName) outcome {
	if chosen, named := o.named[name]; named {
		return chosen
	}
	return o.others
}
