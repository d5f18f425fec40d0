package partition

import (
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
)

// storeOf returns a store with a checkpoint for each list of variables.
func storeOf(t *testing.T, steps ...[]ckpt.Var) *ckpt.Store {
	t.Helper()
	store, err := ckpt.Open(t.TempDir(), ckpt.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := store.Close(); err != nil {
			t.Error(err)
		}
	})
	for step, vars := range steps {
		if err := store.Save(step, vars...); err != nil {
			t.Fatal(err)
		}
	}
	return store
}

// readAndSkip reads vars from each checkpoint, and accepts only the first saved.
func readAndSkip(t *testing.T, store *ckpt.Store, vars ...ckpt.Var) {
	t.Helper()
	step, err := store.RestoreFunc(func(c *ckpt.Checkpoint) error {
		if err := c.Read(vars...); err != nil || c.Step() == 0 {
			return err
		}
		return ckpt.ErrSkip
	})
	if step != 0 || err != nil {
		t.Fatalf("restored step %d: %v", step, err)
	}
}

// A program may pass views of its own memory, and never look at them again.
func TestOptionalBlocksAndRowsAreReadInPlace(t *testing.T) {
	views := func(memory []int) []ckpt.Var {
		return list(
			ckpt.Blocks("b", map[int64][]int{7: memory[:2], 8: memory[2:3]}).Optional(),
			ckpt.Rows("r", new(memory[3:])).Optional(),
		)
	}
	saved, got := []int{1, 2, 3, 4, 5}, []int{9, 8, 7, 6, 5}
	store := storeOf(t, nil, views(saved))
	if readAndSkip(t, store, views(got)...); !slices.Equal(got, []int{9, 8, 7, 6, 5}) {
		t.Errorf("a rejected checkpoint left %v", got)
	}
	if _, err := store.Restore(views(got)...); err != nil || !slices.Equal(got, saved) {
		t.Errorf("got %v, want %v: %v", got, saved, err)
	}
}

// A seal cannot be marshaled until it is set.
type seal struct{ mark byte }

func (s *seal) MarshalBinary() ([]byte, error) {
	if s.mark == 0 {
		return nil, errors.New("not set")
	}
	return []byte{s.mark}, nil
}

func (s *seal) UnmarshalBinary(data []byte) error {
	s.mark = data[0]
	return nil
}

func TestRejectedCheckpointLeavesOptionalValuesAsTheyWere(t *testing.T) {
	type values struct {
		Unset seal      `ckpt:",optional"`
		Held  *seal     `ckpt:",optional"`
		View  []int     `ckpt:",optional"`
		When  time.Time `ckpt:",optional"`
	}
	store := storeOf(t, nil, ckpt.Struct(&values{seal{1}, &seal{2}, []int{3}, time.Unix(4, 0)}))
	want := values{seal{}, &seal{5}, []int{6}, time.Unix(7, 0).In(time.FixedZone("named", 60))}
	got := want
	readAndSkip(t, store, ckpt.Struct(&got)...)
	if got.Unset != want.Unset || got.Held != want.Held || got.Held.mark != 5 || &got.View[0] != &want.View[0] || got.When.Location() != want.When.Location() {
		t.Errorf("got %+v, want the very same as %+v", got, want)
	}
}
