package live

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/storetest"
)

func TestMoreNotesChangeThanAControllerTakesAtOnce(t *testing.T) {
	const controllersLimit = 10_000
	cluster := storetest.OK(kfake.NewCluster(kfake.NumBrokers(1)))
	defer cluster.Close()
	cluster.ControlKey(kmsg.AlterClientQuotas.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		request := r.(*kmsg.AlterClientQuotasRequest)
		response := request.ResponseKind().(*kmsg.AlterClientQuotasResponse)
		response.Entries = []kmsg.AlterClientQuotasResponseEntry{{ErrorCode: kerr.PolicyViolation.Code}}
		return response, nil, len(request.Entries) > controllersLimit
	})
	client := storetest.OK(Connect(t.Context(), Options{Servers: cluster.ListenAddrs()[0], Timeout: time.Minute}))
	defer client.Close()
	notes := make([]string, controllersLimit+2)
	for i := range notes {
		notes[i] = fmt.Sprint("note ", i)
	}
	storetest.Must(t, client.ChangeNotes(t.Context(), notes, nil))
	if got, err := client.Notes(t.Context(), AnyBroker, "note "); err != nil || len(got) != len(notes) {
		t.Fatalf("%d of %d notes were added: %v", len(got), len(notes), err)
	}
	storetest.Must(t, client.ChangeNotes(t.Context(), nil, notes[1:]))
	if got, err := client.Notes(t.Context(), AnyBroker, "note "); err != nil || len(got) != 1 {
		t.Errorf("%d notes are left, want 1: %v", len(got), err)
	}
}
