package live

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A note is a short text that the cluster keeps for kdir. It is the name of a
// client id that no client has, with a quota that limits nothing. That is the one
// place where Kafka takes free text into its metadata and gives it back, and it
// needs no more rights than a throttle does.
const (
	noteEntity = "client-id"
	noteQuota  = "controller_mutation_rate"
	noteLimit  = 1e9
)

// Notes returns the notes that start with a prefix, sorted, as one broker has them.
func (c *Client) Notes(ctx context.Context, broker int32, prefix string) ([]string, error) {
	request := &kmsg.DescribeClientQuotasRequest{Strict: true, Components: []kmsg.DescribeClientQuotasRequestComponent{
		{EntityType: noteEntity, MatchType: kmsg.QuotasMatchTypeAny},
	}}
	response, err := ask[*kmsg.DescribeClientQuotasResponse](ctx, c, c.broker(broker), request)
	if err != nil {
		return nil, err
	}
	var notes []string
	for _, entry := range response.Entries {
		if len(entry.Entity) == 1 && len(entry.Values) > 0 && strings.HasPrefix(text(entry.Entity[0].Name), prefix) {
			notes = append(notes, *entry.Entity[0].Name)
		}
	}
	slices.Sort(notes)
	return notes, refusal(response.ErrorCode, response.ErrorMessage)
}

// notesPerRequest is far below the 10,000 changes, and the 8 MB, that a controller takes at once.
const notesPerRequest = 1000

// ChangeNotes adds some notes, and then removes others. After an error, the first of many changes may have been made.
func (c *Client) ChangeNotes(ctx context.Context, add, remove []string) error {
	var entries []kmsg.AlterClientQuotasRequestEntry
	for i, note := range slices.Concat(add, remove) {
		entries = append(entries, kmsg.AlterClientQuotasRequestEntry{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: noteEntity, Name: &note}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: noteQuota, Value: noteLimit, Remove: i >= len(add)}},
		})
	}
	for part := range slices.Chunk(entries, notesPerRequest) {
		response, err := ask[*kmsg.AlterClientQuotasResponse](ctx, c, c.home, &kmsg.AlterClientQuotasRequest{Entries: part})
		if err != nil {
			return err
		}
		for _, entry := range response.Entries {
			if err := refusal(entry.ErrorCode, entry.ErrorMessage); err != nil {
				return err
			}
		}
	}
	return nil
}
