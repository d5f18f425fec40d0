package ring

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/ckpt-go/ckpt/internal/team"
)

func TestRingIsSharedAndPrivate(t *testing.T) {
	for _, create := range sharedMakers {
		ring, err := create(team.Solo{})
		if err != nil {
			t.Fatal(err)
		}
		handle, err := ring.Handle()
		if info, statErr := os.Stat(handle.Path); err != nil || statErr != nil || info.Mode().Perm() != 0o600 {
			t.Fatalf("%s has the mode %v: %v", handle.Path, info, errors.Join(err, statErr))
		}
		if _, err := Attach(team.Solo{}, Handle{handle.Path, handle.Device, handle.Inode + 1}); err == nil {
			t.Error("another file was attached")
		}
		leader, err := Attach(team.Solo{}, handle)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(ring.Unlink(), ring.Grow(5<<20), leader.Follow()); err != nil {
			t.Fatal(err)
		}
		for _, span := range [][2]int{{0, 1}, {3, 4096}, {64, 8192}, {1001, 1<<20 + 7}} {
			want := bytes.Repeat([]byte{1, 2, 3, 4, 5, 6, 7}, span[1])[:span[1]]
			clear(ring.Data())
			Copy(ring.Data()[span[0]:][:span[1]], want)
			if got := leader.Data(); !bytes.Equal(bytes.Trim(got, "\x00"), want) || got[span[0]] != 1 {
				t.Errorf("the leader does not see %d bytes at %d", span[1], span[0])
			}
		}
		if err := errors.Join(ring.Close(), leader.Close()); err != nil {
			t.Error(err)
		}
	}
}

func TestWaitEndsWhenTheOtherSideLeaves(t *testing.T) {
	ring, err := anonymous(team.Solo{})
	if err != nil {
		t.Fatal(err)
	}
	handle, _ := ring.Handle() // Attach refuses a bad one
	leader, err := Attach(team.Solo{}, handle)
	if err != nil {
		t.Fatal(err)
	}
	if ring.Abandoned() || leader.Abandoned() {
		t.Error("a ring with both sides is abandoned")
	}
	leader.Set(leader.Slot(0), Written)
	if err := leader.Close(); err != nil {
		t.Fatal(err)
	}
	if !Await(ring, ring.Slot(0), Written, ring.Abandoned) || Await(ring, ring.Slot(1), Written, ring.Abandoned) {
		t.Error("want the first slot written, and the second given up")
	}
	if err := ring.Close(); err != nil {
		t.Error(err)
	}
}
