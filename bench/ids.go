package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/bench/internal/host"
	"github.com/ckpt-go/ckpt/mpi"
)

// An IDsConfig describes a restart of one keyed variable on a new partition.
type IDsConfig struct {
	Dir    string
	IDs    int  // over all ranks
	Savers int  // the number of ranks that save; all ranks restore
	Rounds int  // timed restarts
	Map    bool // also time every rank reading everything into a map
}

// An IDsReport holds the results of [RunIDs]. Each time is that of the slowest rank, in seconds.
// For restarts, it is the median over the rounds.
type IDsReport struct {
	IDs     int `json:"ids"`
	Savers  int `json:"savers"`
	Readers int `json:"readers"`

	FirstSave float64 `json:"first_save_seconds"` // with the search for duplicates
	NextSave  float64 `json:"next_save_seconds"`
	Restore   float64 `json:"restore_seconds"`
	Map       float64 `json:"map_seconds,omitempty"`
	// Memory is the largest rise of a rank's memory in a restart, in bytes.
	Memory float64 `json:"restore_memory_bytes"`
}

func (r *IDsReport) String() string {
	var b strings.Builder
	row := func(name string, seconds float64) {
		fmt.Fprintf(&b, "%-12s %8.3f s %8.1f million ids/s\n", name, seconds, float64(r.IDs)/seconds/1e6)
	}
	fmt.Fprintf(&b, "%d shuffled ids from %d ranks onto %d\n", r.IDs, r.Savers, r.Readers)
	row("first save", r.FirstSave)
	row("next save", r.NextSave)
	row("restore", r.Restore)
	if r.Map > 0 {
		row("map", r.Map)
		fmt.Fprintf(&b, "ckpt is %.1f times as fast as the map\n", r.Map/r.Restore)
	}
	fmt.Fprintf(&b, "extra memory %.1f MiB per rank, %.1f bytes per id asked for", r.Memory/(1<<20), r.Memory*float64(r.Readers)/float64(r.IDs))
	return b.String()
}

// An idsJob is one rank's view of RunIDs.
type idsJob struct {
	job
	IDsConfig
	report IDsReport
}

// RunIDs measures a restart by id on the ranks of world, and removes what it
// wrote. It is collective, and every rank gets the same report or error.
func RunIDs(ctx context.Context, world *mpi.Comm, c IDsConfig) (_ *IDsReport, err error) {
	if c.IDs < world.Size() || c.Rounds < 1 || c.Savers < 1 || c.Savers > world.Size() {
		return nil, badConfig("%d ids, %d rounds and %d savers do not suit a job of %d ranks", c.IDs, c.Rounds, c.Savers, world.Size())
	}
	j := &idsJob{IDsConfig: c, report: IDsReport{IDs: c.IDs, Savers: c.Savers, Readers: world.Size()}}
	// Here the job's smaller communicator, j.readers, holds the ranks that save.
	j.job = job{Config: Config{Dir: c.Dir, Readers: c.Savers}, environment: environment{world: world}, ctx: ctx, progress: io.Discard}
	if err := errors.Join(j.split(), j.makeDir()); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, j.close()) }()
	if err := j.save(); err != nil {
		return nil, err
	}
	return &j.report, j.restore()
}

// slowest returns the largest of the ranks' values, or any rank's error.
func (j *idsJob) slowest(value float64, err error) (float64, error) {
	values := []float64{value}
	err = errors.Join(agree(j.world, err), mpi.Allreduce(j.world, values, mpi.Max))
	return values[0], err
}

func (j *idsJob) save() (err error) {
	var saved state
	var took [2]float64
	if j.world.Rank() < j.Savers {
		saved = savedKeyed(j.IDs, 1, j.Savers, j.world.Rank())
		took, err = saveTwice(j.readers, j.dir, saved)
	}
	if j.report.FirstSave, err = j.slowest(took[0], err); err != nil {
		return err
	}
	if j.report.NextSave, err = j.slowest(took[1], nil); err != nil {
		return err
	}
	j.digest, err = j.digestOf(saved)
	return err
}

func saveTwice(comm *mpi.Comm, dir string, s state) (took [2]float64, _ error) {
	store, err := openStore(dir, ckpt.Options{Comm: comm, Keep: 2, Incremental: ckpt.Off})
	if err != nil {
		return took, err
	}
	for step := 0; step < len(took) && err == nil; step++ {
		start := time.Now()
		err = store.Save(step, s.vars()...)
		took[step] = time.Since(start).Seconds()
	}
	return took, errors.Join(err, store.Close())
}

func (j *idsJob) restore() (err error) {
	debug.FreeOSMemory()
	dst := (&keyed{total: j.IDs, count: 1}).reshaped(j.world.Size(), j.world.Rank()).(*keyed)
	j.state = dst
	byID := func() error { return (&library{environment: j.environment}).restore(j.world, dst, 1) }
	if j.report.Restore, err = j.median(byID); err != nil {
		return err
	}
	err = j.checked(dst, j.digest, func() (err error) {
		extra, err := host.ExtraMemory(byID)
		j.report.Memory, err = j.slowest(float64(extra), err)
		return err
	})
	if err == nil && j.Map {
		j.report.Map, err = j.median(func() error { return j.throughMap(dst) })
	}
	return err
}

// median times restarts with a cold cache, checks each of them, and returns the median time.
func (j *idsJob) median(restore func() error) (float64, error) {
	times := make([]float64, j.Rounds)
	for i := range times {
		err := j.checked(j.state, j.digest, func() (err error) {
			if err := j.once(j.node, func() error { return errors.Join(host.Evict(j.dir), host.Warm(32*j.IDs*j.node.Size()/j.world.Size())) }); err != nil {
				return err
			}
			if err := j.prepare(); err != nil {
				return err
			}
			start := time.Now()
			err = restore()
			times[i], err = j.slowest(time.Since(start).Seconds(), err)
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}

// throughMap restores as a program would without ckpt's help. Each rank reads all ids and values
// in their stored order, puts them into a map, and looks up its own.
func (j *idsJob) throughMap(dst *keyed) error {
	alone, err := j.world.Split(j.world.Rank(), 0)
	if err != nil {
		return err
	}
	store, err := openStore(j.dir, ckpt.Options{Comm: alone, ReadOnly: true})
	if err != nil {
		return errors.Join(err, alone.Free())
	}
	var ids []int64
	values := make([]float64, j.IDs)
	_, err = store.RestoreFunc(func(c *ckpt.Checkpoint) (err error) {
		if ids, _, err = c.Keys("v0"); err != nil {
			return err
		}
		return c.Read(ckpt.Keyed("v0", ids, values))
	})
	all := make(map[int64]float64, len(ids))
	for i, id := range ids {
		all[id] = values[i]
	}
	for i, id := range dst.ids {
		dst.data[i] = all[id]
	}
	return errors.Join(err, store.Close(), alone.Free())
}
