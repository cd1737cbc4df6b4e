package pipeline

import (
	"context"
	"errors"
	"runtime"
	"testing"
)

func TestJobsDrainInOrderUpToTheFirstFailure(t *testing.T) {
	failure := errors.New("failed")
	for _, failing := range []string{"nothing", "fill", "work", "drain", "context"} {
		ctx, cancel := context.WithCancel(t.Context())
		failIn := func(stage string, job int) error {
			if stage == failing && job >= 500 {
				return failure
			}
			return nil
		}
		filled, drained := 0, 0
		err := Run(ctx, 4, make([]int, 8), Stages[int]{
			Fill: func(_ context.Context, _ int, job *int) (bool, error) {
				*job = filled
				if filled++; failing == "context" && filled == 500 {
					cancel()
				}
				return *job < 1000, failIn("fill", *job)
			},
			Work: func(_ int, job *int) error {
				for range *job % 5 {
					runtime.Gosched()
				}
				return failIn("work", *job)
			},
			Drain: func(job *int) error {
				if *job != drained {
					t.Errorf("job %d came in place of %d", *job, drained)
				}
				if err := failIn("drain", *job); err != nil {
					return err
				}
				drained++
				return nil
			},
		})
		cancel()
		want, wantErr := 500, failure
		switch failing {
		case "nothing":
			want, wantErr = 1000, nil
		case "context":
			wantErr = context.Canceled
		}
		if drained != want || !errors.Is(err, wantErr) {
			t.Errorf("%s failing: drained %d with %v, want %d with %v", failing, drained, err, want, wantErr)
		}
	}
}
