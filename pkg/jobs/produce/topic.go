package produce

import (
	"errors"
	"fmt"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store"
)

// topic is what is known of the target, wherever it is.
type topic struct {
	view       *view.View
	name       string
	partitions int32
	rules      Rules
	// firstTurn picks the partition for the first record without a key.
	firstTurn func() int32
}

func checkNotInternal(topic string) error {
	if store.IsInternal(topic) {
		return fmt.Errorf("%s is Kafka's own topic, to which a broker lets no producer write", topic)
	}
	return nil
}

func noSuchTopic(name string, existing []string) error {
	_, err := filter.Filter{Topics: []string{name}}.SelectTopics(existing)
	return errors.Join(err, failure.Invalid("--topic takes the name of one topic that exists; kdir topics create makes one"))
}
