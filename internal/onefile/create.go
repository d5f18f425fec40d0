// Package onefile is what the layouts shared and hdf5 have in common: one file
// that all leaders create together and write.
package onefile

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// maxStripeCount bounds the default count. Lustre lowers a count to the targets it has.
const maxStripeCount = 128

// Tuning is what MPI-IO is told about a new file.
type Tuning struct {
	// StripeSize and StripeCount spread a new Lustre file. A zero count means
	// one storage target for each leader, and a negative one the directory's striping.
	StripeSize  int64
	StripeCount int
	// Hints are the user's, and override those that the library sets.
	Hints map[string]string
}

// The unaggregated hints make each leader write its own data in a collective write. If
// one leader wrote for others and failed, they could wait for it for ever.
var unaggregated = map[string]string{
	"romio_cb_write": "disable",
	// Open MPI 4 has its test backwards, and takes anything but "false" for false.
	"collective_buffering": "FALSE",
}

// AggregationForced reports whether the job has chosen Open MPI's algorithm for
// collective writes, which hints then cannot change. It is local.
func AggregationForced() bool { return os.Getenv("OMPI_MCA_fcoll") != "" }

// SharedName returns the name of a checkpoint's file in the layout shared. No
// layout has a longer one for MPI-IO to open.
func SharedName(sequence int) string { return fmt.Sprintf("shared.%d.dat", sequence) }

// Stripes returns the number of stripes to ask for.
func (t Tuning) Stripes(leaders int) int { return cmp.Or(t.StripeCount, min(leaders, maxStripeCount)) }

func (t Tuning) hints(leaders int) map[string]string {
	hints := maps.Clone(unaggregated)
	if t.StripeCount >= 0 {
		maps.Copy(hints, team.StripingHints(t.StripeSize, t.Stripes(leaders)))
	}
	maps.Copy(hints, t.Hints)
	return hints
}

// Create creates the named file in the attempt's directory, for plain writes. It
// uses MPI-IO only if the leaders have it and there are hints to pass. It is
// collective over the leaders, and fails on all or none.
func (t Tuning) Create(a *stage.Attempt, name string) error {
	if io, ok := a.Group.Leaders().(team.CollectiveIO); ok && (t.StripeCount >= 0 || len(t.Hints) > 0) {
		handle, err := t.CreateCollective(a, io, name)
		if err != nil {
			return err
		}
		return Agree(a, handle.Close())
	}
	return team.OnFirst(a.Group.Leaders(), func() error {
		f, err := a.FS.Open(filepath.Join(a.Dir, name), vfs.Create)
		if err != nil {
			return err
		}
		return f.Close()
	})
}

// CreateCollective is Create for writes through io, which is the leaders' MPI-IO.
// It returns the open file.
func (t Tuning) CreateCollective(a *stage.Attempt, io team.CollectiveIO, name string) (team.File, error) {
	leaders, path := a.Group.Leaders(), filepath.Join(a.Dir, name)
	// An open that fails on some nodes alone can strand the others inside MPI.
	_, err := a.FS.Stat(a.Dir)
	if err := Agree(a, cmp.Or(err, io.CheckLimits(path))); err != nil {
		return nil, err
	}
	done := a.Watchdog.Watch("MPI_File_open", path)
	handle, err := io.CreateFile(path, t.hints(leaders.Size()))
	done()
	if err := Agree(a, Explain(a.FS, path, err)); err != nil {
		return nil, err // closing is collective, so a handle that only some got is lost
	}
	return handle, nil
}

// Agree is team.Agree over the leaders, and so is collective over them. Its error
// names a rank as the program numbers it.
func Agree(a *stage.Attempt, err error) error {
	return team.AgreeAs(a.Group.Leaders(), a.Group.All().Rank(), err)
}
