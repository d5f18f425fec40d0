//go:build linux

package ring_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/ckpt-go/ckpt/internal/ring"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
)

// eachKind calls test with the two sides of a new ring of each kind. The test closes them.
func eachKind(t *testing.T, test func(t *testing.T, owner, leader ring.Ring)) {
	simteam.Run(t, simteam.Config{Hosts: simteam.Nodes(1)}, func(r *simteam.Rank) { eachKindOf(t, r.World, test) })
	eachKindOf(t, team.Solo, test)
}

func eachKindOf(t *testing.T, ranks team.Team, test func(t *testing.T, owner, leader ring.Ring)) {
	for i, create := range ring.Makers(ranks) {
		t.Run(fmt.Sprintf("%T/%d", ranks, i), func(t *testing.T) {
			owner, err := create(ranks)
			if err != nil {
				t.Fatal(err)
			}
			handle, err := owner.Handle()
			if err != nil || !owner.Abandoned() {
				t.Fatalf("a ring without a leader is abandoned: %v, with the error %v", owner.Abandoned(), err)
			}
			path := strings.Fields(handle)[0]
			if info, err := os.Stat(path); !ranks.Can().Simulated && (err != nil || info.Mode().Perm() != 0o600) {
				t.Fatalf("%s has the mode %v: %v", path, info, err)
			}
			if _, err := ring.Attach(ranks, handle+"1"); err == nil {
				t.Error("another ring was attached")
			}
			leader, err := ring.Attach(ranks, handle)
			if err := errors.Join(err, owner.Unlink()); err != nil {
				t.Fatal(err)
			}
			test(t, owner, leader)
		})
	}
}

func TestLeaderSeesWhatTheOwnerCopies(t *testing.T) {
	eachKind(t, func(t *testing.T, owner, leader ring.Ring) {
		if err := errors.Join(owner.Grow(1<<12), leader.Follow(), owner.Grow(5<<20), leader.Follow()); err != nil {
			t.Fatal(err)
		}
		for _, span := range [][2]int{{0, 1}, {3, 4096}, {64, 8192}, {1001, 1<<20 + 7}} {
			want := bytes.Repeat([]byte{1, 2, 3, 4, 5, 6, 7}, span[1])[:span[1]]
			clear(owner.Data())
			copy(owner.Data()[span[0]:][:span[1]], want)
			if got := leader.Data(); !bytes.Equal(bytes.Trim(got, "\x00"), want) || got[span[0]] != 1 {
				t.Errorf("the leader does not see %d bytes at %d", span[1], span[0])
			}
		}
		if err := errors.Join(owner.Close(), leader.Close()); err != nil {
			t.Error(err)
		}
	})
}

func TestSlotsGoRoundBetweenTheSides(t *testing.T) {
	eachKind(t, func(t *testing.T, owner, leader ring.Ring) {
		const first, last = ring.Slots - 50, ring.Slots + 50
		var writer sync.WaitGroup
		writer.Go(func() {
			for n := first; n < last && ring.Await(leader, leader.Slot(n), ring.Ready, leader.Abandoned); n++ {
				slot := leader.Slot(n)
				slot.Offset = -slot.Length
				ring.Set(leader, slot, ring.Written)
			}
		})
		for n := first; n < last; n++ {
			slot := owner.Slot(n)
			slot.Length = int64(n)
			ring.Set(owner, slot, ring.Ready)
			if !ring.Await(owner, slot, ring.Written, owner.Abandoned) || slot.Offset != int64(-n) {
				t.Errorf("segment %d comes back with the offset %d", n, slot.Offset)
			}
			ring.Set(owner, slot, ring.Free)
		}
		writer.Wait()
		if err := errors.Join(owner.Close(), leader.Close()); err != nil {
			t.Error(err)
		}
	})
}

func TestWaitEndsWhenTheOtherSideLeaves(t *testing.T) {
	eachKind(t, func(t *testing.T, owner, leader ring.Ring) {
		if owner.Abandoned() || leader.Abandoned() {
			t.Error("a ring with both sides is abandoned")
		}
		ring.Set(leader, leader.Slot(0), ring.Written)
		if err := leader.Close(); err != nil {
			t.Fatal(err)
		}
		if !ring.Await(owner, owner.Slot(0), ring.Written, owner.Abandoned) || ring.Await(owner, owner.Slot(1), ring.Written, owner.Abandoned) {
			t.Error("want the first slot written, and the second given up")
		}
		if err := owner.Close(); err != nil {
			t.Error(err)
		}
	})
}
