package ring

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/ckpt-go/ckpt/internal/team"
)

// eachKind calls test with the two sides of a new ring of each kind. The test closes them.
func eachKind(t *testing.T, test func(t *testing.T, owner, leader Ring)) {
	for i, create := range append([]Maker{onHeap}, sharedMakers...) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			owner, err := create(team.Solo{})
			if err != nil {
				t.Fatal(err)
			}
			handle, err := owner.Handle()
			if err != nil || !owner.Abandoned() {
				t.Fatalf("a ring without a leader is abandoned: %v, with the error %v", owner.Abandoned(), err)
			}
			if info, err := os.Stat(handle.Path); handle.Path != "" && (err != nil || info.Mode().Perm() != 0o600) {
				t.Fatalf("%s has the mode %v: %v", handle.Path, info, err)
			}
			if _, err := Attach(team.Solo{}, Handle{handle.Path, handle.Device, handle.Inode + 1}); err == nil {
				t.Error("another ring was attached")
			}
			leader, err := Attach(team.Solo{}, handle)
			if err := errors.Join(err, owner.Unlink()); err != nil {
				t.Fatal(err)
			}
			test(t, owner, leader)
		})
	}
}

func TestLeaderSeesWhatTheOwnerCopies(t *testing.T) {
	eachKind(t, func(t *testing.T, owner, leader Ring) {
		if err := errors.Join(owner.Grow(1<<12), leader.Follow(), owner.Grow(5<<20), leader.Follow()); err != nil {
			t.Fatal(err)
		}
		for _, span := range [][2]int{{0, 1}, {3, 4096}, {64, 8192}, {1001, 1<<20 + 7}} {
			want := bytes.Repeat([]byte{1, 2, 3, 4, 5, 6, 7}, span[1])[:span[1]]
			clear(owner.Data())
			Copy(owner.Data()[span[0]:][:span[1]], want)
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
	eachKind(t, func(t *testing.T, owner, leader Ring) {
		const first, last = Slots - 50, Slots + 50
		var writer sync.WaitGroup
		writer.Go(func() {
			for n := first; n < last && Await(leader, leader.Slot(n), Ready, leader.Abandoned); n++ {
				slot := leader.Slot(n)
				slot.Offset = -slot.Length
				leader.Set(slot, Written)
			}
		})
		for n := first; n < last; n++ {
			slot := owner.Slot(n)
			slot.Length = int64(n)
			owner.Set(slot, Ready)
			if !Await(owner, slot, Written, owner.Abandoned) || slot.Offset != int64(-n) {
				t.Errorf("segment %d comes back with the offset %d", n, slot.Offset)
			}
			owner.Set(slot, Free)
		}
		writer.Wait()
		if err := errors.Join(owner.Close(), leader.Close()); err != nil {
			t.Error(err)
		}
	})
}

func TestWaitEndsWhenTheOtherSideLeaves(t *testing.T) {
	eachKind(t, func(t *testing.T, owner, leader Ring) {
		if owner.Abandoned() || leader.Abandoned() {
			t.Error("a ring with both sides is abandoned")
		}
		leader.Set(leader.Slot(0), Written)
		if err := leader.Close(); err != nil {
			t.Fatal(err)
		}
		if !Await(owner, owner.Slot(0), Written, owner.Abandoned) || Await(owner, owner.Slot(1), Written, owner.Abandoned) {
			t.Error("want the first slot written, and the second given up")
		}
		if err := owner.Close(); err != nil {
			t.Error(err)
		}
	})
}
