package simulate

import "testing"

func run(t *testing.T, j Job) Result {
	t.Helper()
	if err := j.Check(); err != nil {
		t.Fatal(err)
	}
	result, err := Run(j, func(string) {})
	if err != nil {
		t.Fatalf("%+v: %v", j, err)
	}
	return result
}

func TestPlanDeliversEveryCell(t *testing.T) {
	for _, j := range []Job{{1, 1, 1, 1, 1}, {7, 3, 100, 2, 3}, {1000, 7, 1, 2, 8}, {60, 60, 97, 3, 70}} {
		if got, want := run(t, j), int64(8*j.Ranks*j.Vars*j.Side*j.Side*j.Side); got.Bytes != want || got.Files != j.Nodes+1 {
			t.Errorf("%+v: %d bytes in %d files, want %d bytes", j, got.Bytes, got.Files, want)
		}
	}
}

func TestMessagesOfARankDoNotGrowWithTheJob(t *testing.T) {
	small, large := Total(run(t, Job{2048, 16, 1500, 2, 32}).Restart), Total(run(t, Job{16384, 128, 12000, 2, 32}).Restart)
	if large.Messages > 2*small.Messages {
		t.Errorf("eight times the ranks take %d messages, against %d", large.Messages, small.Messages)
	}
}

func TestImpossibleJobsAreRefused(t *testing.T) {
	for _, j := range []Job{{}, {2, 3, 1, 1, 1}, {1 << 40, 1, 1, 1 << 40, 1}} {
		if j.Check() == nil {
			t.Errorf("%+v was accepted", j)
		}
	}
}
