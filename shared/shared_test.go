package shared_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/ring"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/testing/stagetest"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/shared"
)

func TestIndependentWritesConform(t *testing.T) {
	stagetest.Conform(t, stagetest.Config{Layout: shared.OneFile{}})
}

func TestCollectiveWritesConform(t *testing.T) {
	stagetest.Conform(t, stagetest.Config{Layout: shared.OneFile{}, Wrap: new(mockIO).wrap})
}

func TestLostCollectiveWriteFailsTheSave(t *testing.T) {
	state := stagetest.NewState(1, []int{40_000})
	for _, mode := range []stagetest.Mode{{}, {Compress: true}, {Buffer: stagetest.SmallBuffer}} {
		io := new(mockIO)
		j := stagetest.Start(t, stagetest.Config{Layout: shared.OneFile{}, Hosts: simteam.Nodes(2, 1), Wrap: io.wrap})
		j.MustSave(state, mode)
		for lost := range io.writes.Load() {
			io.writes.Store(0)
			io.lose = lost + 1
			if err := j.Save(state, mode).Err; !errors.Is(err, syscall.EIO) || !strings.Contains(err.Error(), "lost data") {
				t.Errorf("losing write %d with %+v gives %v", io.lose, mode, err)
			}
		}
		j.Close()
	}
}

func TestOnlyForegroundSavesWriteCollectively(t *testing.T) {
	for _, c := range []struct{ independent, background, want bool }{{want: true}, {independent: true}, {background: true}} {
		io := new(mockIO)
		j := stagetest.Start(t, stagetest.Config{Layout: shared.OneFile{Independent: c.independent}, Hosts: simteam.Nodes(2, 1), Wrap: io.wrap})
		r := j.MustSave(stagetest.NewState(1, []int{100}), stagetest.Mode{Background: c.background})
		if (io.writes.Load() > 0) != c.want || r.Files != 1 {
			t.Errorf("%+v: %d collective writes to %d files", c, io.writes.Load(), r.Files)
		}
		j.Close()
	}
}

func TestLargeExtentsStartOnAStripe(t *testing.T) {
	const stripe = 3 * vfs.MaxPageSize
	j := stagetest.Start(t, stagetest.Config{Layout: shared.OneFile{Tuning: onefile.Tuning{StripeSize: stripe}}, Hosts: simteam.Nodes(1, 1)})
	defer j.Close()
	var start int64
	j.MustSave(stagetest.NewState(1, []int{2*stripe + 2}), stagetest.Mode{Adjust: func(rank int, a *stage.Attempt) {
		a.FS = faultfs.Wrap(a.FS, func(op *faultfs.Op, run func() error) error {
			if rank == 1 && op.Kind == faultfs.Allocate {
				start = op.Offset
			}
			return run()
		})
	}})
	if start != 9*stripe {
		t.Errorf("the second extent starts at %d, want %d", start, 9*stripe)
	}
}

// A mockIO stands in for the MPI-IO of a simulated job.
type mockIO struct {
	writes atomic.Int64 // the number so far that had data
	lose   int64        // the write, counted from 1, that reports success and does nothing
}

func (m *mockIO) wrap(t team.Team, disk *memfs.Disk) team.Team {
	return ioTeam{t, m, disk.Process(memfs.AnyHost)}
}

// An ioTeam is a team that implements team.CollectiveIO.
type ioTeam struct {
	team.Team
	io *mockIO
	fs vfs.FS
}

func (t ioTeam) Split(color int) (_ team.Team, err error) {
	t.Team, err = t.Team.Split(color)
	return t, err
}

func (t ioTeam) NewRing() ring.Ring { return t.Team.(ring.Provider).NewRing() }

func (t ioTeam) AttachRing(handle string) (ring.Ring, error) {
	return t.Team.(ring.Provider).AttachRing(handle)
}

func (ioTeam) CheckPath(string) error   { return nil }
func (ioTeam) CheckLimits(string) error { return nil }

func (t ioTeam) CreateFile(path string, _ map[string]string) (team.File, error) {
	if err := team.OnFirst(t, func() error { return vfs.WriteFile(t.fs, path, nil) }); err != nil {
		return nil, err
	}
	f, err := t.fs.Open(path, vfs.Write)
	return ioFile{t, f}, err
}

// An ioFile takes part in a collective in each call, so that a mismatch fails the job.
type ioFile struct {
	team ioTeam
	file vfs.File
}

func (f ioFile) WriteAtAll(data []byte, offset int64) error {
	if len(data) == 0 || f.team.io.writes.Add(1) == f.team.io.lose {
		return team.Agree(f.team, nil)
	}
	return team.Agree(f.team, vfs.WriteFull(f.file, data, offset))
}

// Sync does nothing, like that of ROMIO.
func (f ioFile) Sync() error  { return team.Agree(f.team, nil) }
func (f ioFile) Close() error { return team.Agree(f.team, f.file.Close()) }
