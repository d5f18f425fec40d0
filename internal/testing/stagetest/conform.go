package stagetest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
)

// SmallBuffer is the least cap on a ring that a user can set.
const SmallBuffer = 64 << 10

var modes = map[string]Mode{
	"plain":                 {},
	"compressed":            {Compress: true},
	"background":            {Background: true},
	"compressed background": {Compress: true, Background: true},
	"flush":                 {Flush: true},
	"compressed flush":      {Compress: true, Flush: true},
	"auto":                  {Auto: true, Buffer: SmallBuffer},
	"auto background":       {Auto: true, Buffer: 4 * SmallBuffer, Background: true},
	"small ring":            {Buffer: SmallBuffer},
	"compressed small ring": {Buffer: SmallBuffer, Compress: true, Background: true},
}

// Conform checks what stage.Layout promises. Of c, it keeps Layout and Wrap.
func Conform(t *testing.T, c Config) {
	t.Run("SavesBitForBit", func(t *testing.T) { savesBitForBit(t, c) })
	c.Hosts, c.Can.Concurrent = simteam.Nodes(2, 2), true
	for _, name := range []string{"plain", "compressed small ring"} {
		t.Run("ReportsEveryFailedOperation/"+name, func(t *testing.T) { reportsEveryFailedOperation(t, c, modes[name]) })
		t.Run("EndsWhenARankDies/"+name, func(t *testing.T) { endsWhenARankDies(t, c, modes[name]) })
	}
	t.Run("ReportsAFailedSource", func(t *testing.T) { reportsAFailedSource(t, c) })
}

// savesBitForBit uses each job for all modes, so that a save also meets the rings
// that other saves have left.
func savesBitForBit(t *testing.T, c Config) {
	states := []*State{
		NewState(1, []int{1}),
		NewState(2, []int{0, 4}),
		NewState(3, []int{3}, []int{37, 41}, []int{0}, []int{19, 23, 29}, []int{140_001}),
	}
	for i, job := range []struct {
		name      string
		hosts     []string
		groupSize int
	}{
		{"Solo", nil, 0},
		{"one node", simteam.Nodes(3), 0},
		{"uneven nodes", simteam.Nodes(1, 3), 2},
		{"round robin", []string{"a", "b", "c", "a", "b"}, 0},
		{"all leaders", simteam.Nodes(2, 1), 1},
	} {
		t.Run(job.name, func(t *testing.T) {
			c.Hosts, c.GroupSize, c.Seed, c.Can.Concurrent = job.hosts, job.groupSize, uint64(i), i%2 == 0
			j := Start(t, c)
			for _, s := range states {
				for _, name := range slices.Sorted(maps.Keys(modes)) {
					if r := j.Save(s, modes[name]); r.Err != nil {
						t.Fatalf("%s save of %d bytes: %v", name, s.Bytes(), r.Err)
					}
				}
			}
			j.Close()
		})
	}
}

// reportsEveryFailedOperation fails each operation of each leader in turn. Save
// checks that a success is genuine, and the last save shows that the group still works.
func reportsEveryFailedOperation(t *testing.T, c Config, mode Mode) {
	s := NewState(4, []int{40_000}, []int{5, 7})
	for _, failure := range []faultfs.Failure{faultfs.Broken, faultfs.Full, faultfs.Short} {
		for _, rank := range []int{0, 2} {
			j, failed := Start(t, c), 0
			for at, fired := 0, true; fired; at++ {
				mode.Faults = map[int]faultfs.Fault{rank: {Failure: failure, At: at}}
				r := j.Save(s, mode)
				fired = r.Fired != ""
				if r.Err == nil {
					continue
				}
				failed++
				if !fired || !errors.Is(r.Err, failure.Errno()) || !strings.Contains(r.Err.Error(), fmt.Sprint("rank ", rank)) {
					t.Fatalf("%s on rank %d in %q gives %v", failure, rank, r.Fired, r.Err)
				}
			}
			if failed == 0 && failure != faultfs.Short {
				t.Errorf("%s on rank %d never fails a save", failure, rank)
			}
			j.Close()
		}
	}
}

// endsWhenARankDies kills rank 0, a member and another leader at each of their
// collectives in turn. No rank may hang or keep a file, and a save that rank 0 reports
// as done must be whole.
func endsWhenARankDies(t *testing.T, c Config, mode Mode) {
	s := NewState(5, []int{40_000}, []int{5, 7})
	for rank := range 3 {
		for n, died := 0, true; died; n++ {
			c.Seed = uint64(n)
			j := Start(t, c)
			j.Sim.KillAt(rank, n)
			r := j.Save(s, mode)
			died = j.Sim.Dead(rank)
			if !died && r.Err != nil {
				t.Fatalf("a save without a death fails: %v", r.Err)
			}
			j.Close()
		}
	}
}

func reportsAFailedSource(t *testing.T, c Config) {
	s, j := NewState(6, []int{40_000}, []int{5, 7}), Start(t, c)
	for name, mode := range modes {
		for culprit := range c.Hosts {
			mode.Adjust = func(rank int, a *stage.Attempt) {
				if rank == culprit {
					a.Sources[1].Load = func() ([]byte, error) { return nil, errors.New("unreadable") }
				}
			}
			want := fmt.Sprintf(`rank %d: variable "a1": unreadable`, culprit)
			if r := j.Save(s, mode); r.Err == nil || r.Err.Error() != want {
				t.Errorf("%s save: got %v, want %s", name, r.Err, want)
			}
		}
	}
	j.MustSave(s, Mode{})
	j.Close()
}
