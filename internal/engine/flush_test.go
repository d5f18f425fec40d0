package engine_test

import (
	"errors"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

func TestEverySoManySavesAndTheLastAreFlushed(t *testing.T) {
	for _, layout := range []string{setup.LayoutNode, setup.LayoutShared} {
		inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
			spec.Options = setup.Options{LocalDir: simjob.Fast, FlushEvery: 2, Keep: setup.Never, Layout: layout, Compress: "zstd", Incremental: setup.On}
			j := c.Open(spec)
			saveSteps(j, 1, 2, 3, 4, 5)
			c.Must(j.Close())
			wantSteps(j, "flush", 2, 4, 5)
			wantListing(c, "2 4 5 5.local")
			for _, step := range []int{2, 4, 5} {
				if _, err := c.Peek(simjob.Spec{Options: setup.Options{RestoreStep: &step}}); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestShortJobsTooGetToAFlush(t *testing.T) {
	c, spec := simjob.NewCluster(t, *seed), simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast, FlushEvery: 3, Fresh: true}}
	for step := 1; step <= 6; step++ {
		j := c.Open(spec)
		saveSteps(j, step)
		wantRestore(j, step) // which waits for the flushes
		if flushed := len(stepsOf(j, "flush")) > 0; flushed != (step%3 == 0) {
			t.Errorf("step %d is flushed: %v", step, flushed)
		}
		j.Kill()
	}
}

func TestSlowFlushNeitherBlocksSavesNorLosesItsSource(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var disk trap
		spec.Hook, spec.Options = disk.hook, setup.Options{LocalDir: simjob.Fast, Redundancy: "xor", Keep: 2}
		j := c.Open(spec)
		release := disk.hold(t, `write /run/.*dat`)
		saveSteps(j, 1)
		eventually(t, "the flush", func() bool { return j.Wait() == nil && disk.caught.Load() > 0 })
		saveSteps(j, 2, 3, 4, 5, 6)
		// The one that is being flushed stays, and so do the two that the home would keep.
		wantListing(c, "1.local 1.partial 5.local 6.local")
		if pieces := c.Shell().Glob("/fast/*/*"); len(pieces) != 3 {
			t.Errorf("a node holds %v", pieces)
		}
		release()
		c.Must(errors.Join(j.Flush(), j.Wait()))
		wantSteps(j, "flush", 1, 5, 6)
		wantListing(c, "5 6 6.local")
	})
}

func TestSaveToATierDoesNotWaitForDeletions(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var disk trap
		spec.Hook, spec.Options = disk.hook, setup.Options{LocalDir: simjob.Fast, Keep: 1}
		j := c.Open(spec)
		release := disk.hold(t, `remove .*pruned`)
		c.Must(errors.Join(j.Save(1), j.Flush(), j.Save(2)))
		wantRestore(j, 2)
		disk.await(t)
		c.Must(errors.Join(j.Save(3), j.SaveAsync(4), j.Save(5)))
		release()
		c.Must(j.Close())
		wantListing(c, "5 5.local")
	})
}

func TestSaveToTheHomeWaitsForTheFlushes(t *testing.T) {
	inBothModes(t, func(_ *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var disk trap
		spec.Hook, spec.Options = disk.hook, setup.Options{LocalDir: simjob.Fast, Keep: 2}
		j := c.Open(spec)
		disk.set(`write /run/.*1\.partial.*dat`, func(run func() error) error {
			time.Sleep(20 * time.Millisecond)
			return run()
		})
		c.Must(j.Save(1))
		c.Disk.SetCapacity(simjob.Fast, 1)
		saveSteps(j, 2)
		wantSteps(j, "flush", 1)
		wantListing(c, "1 2")
	})
}

func TestFlushKeepsToItsRate(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	// Each of two ranks has two chunks of 4,000 bytes, and half of the node's rate.
	j := c.Open(simjob.Spec{Hosts: []string{"n1", "n1"}, Cells: 1000, Options: setup.Options{LocalDir: simjob.Fast, FlushRate: 2000}})
	saveSteps(j, 1)
	eventually(t, "the flush", func() bool {
		if c.Clock.Timers() > 1 { // one is the heartbeat's
			c.Clock.Advance(100 * time.Millisecond)
		}
		return len(stepsOf(j, "flush")) > 0
	})
	if r := j.Reports()[1]; r.Duration < 8*time.Second {
		t.Errorf("%d bytes took %v", r.Bytes, r.Duration)
	}
}

func TestFailedFlushLosesNothingAndIsTriedAgain(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var faults trap
		spec.Hook, spec.Options = faults.hook, setup.Options{LocalDir: simjob.Fast, Keep: 1}
		j := c.Open(spec)
		c.Must(errors.Join(j.Save(1), j.Flush()))
		faults.fail(`2 write /run`, syscall.EIO)
		c.Must(j.Save(2))
		for _, op := range []string{`2 write /run`, `2 read /fast.*dat`, `0 open .*2.local`} {
			faults.fail(op, syscall.EIO)
			wantError(t, j.Flush(), syscall.EIO, "flush to")
			c.Must(j.Wait())
			wantListing(c, "1 2.local")
		}
		faults.clear()
		c.Must(j.Close())
		wantListing(c, "2 2.local")
	})
}

func TestFlushNeverCopiesADamagedChunk(t *testing.T) {
	for scheme, want := range map[string]int{"none": 1, "partner": 2} {
		inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
			var disk trap
			spec.Hook, spec.Options = disk.hook, setup.Options{LocalDir: simjob.Fast, Redundancy: scheme, Keep: 1}
			j := c.Open(spec)
			c.Must(errors.Join(j.Save(1), j.Flush()))
			// The damage comes after the parity, and before the flush.
			disk.set(`0 rename .*2\.local$`, func(run func() error) error {
				return errors.Join(c.Shell().Flip(c.Shell().Glob("/fast/*/00000002-*/*.dat")[0], 9), run())
			})
			c.Must(j.Save(2))
			// The flush that was due has only the chunks' checksums. Close tries again, and can rebuild.
			if err := j.Close(); scheme == "none" {
				wantError(t, err, errs.ErrCorrupt)
			} else {
				c.Must(err)
			}
			wantError(t, j.Reports()[3].Err, errs.ErrCorrupt, "variable")
			wantPeek(c, want)
		})
	}
}

func TestFlushGoesByWhatTheHomeReallyHolds(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	j, shell, flushed := c.Open(simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast}}), c.Shell(), simjob.Dir+"/ckpt-00000001"
	c.Must(errors.Join(j.Save(7), j.Flush(), j.Flush()))
	wantSteps(j, "flush", 7)
	for _, spoil := range []func() error{
		func() error { return shell.RemoveAll(flushed) },
		func() error { return shell.Flip(flushed+"/manifest.json", 60) },
		func() error {
			flipIn(c, flushed)
			return shell.WriteFile(flushed+"/damaged.txt", nil)
		},
	} {
		c.Must(errors.Join(spoil(), j.Flush(), j.Wait()))
		wantPeek(c, 7)
	}
	other := c.Open(simjob.Spec{Dir: "/other"})
	saveSteps(other, 3)
	c.Must(errors.Join(shell.RemoveAll(flushed), shell.CopyTree("/other/ckpt-00000001", flushed)))
	wantError(t, j.Flush(), nil, flushed+" holds another save, of step 3")
}

func TestCloseFlushesWhatWasRestoredFromATier(t *testing.T) {
	c, spec := simjob.NewCluster(t, *seed), simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast, FlushEvery: setup.Never}}
	j := c.Open(spec)
	saveSteps(j, 1)
	j.Kill()
	j = c.Open(spec)
	wantRestore(j, 1)
	wantListing(c, "1.local")
	c.Must(j.Close())
	wantPeek(c, 1)
}

func TestUnprotectedCheckpointIsRepairedForItsFlush(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	spec := simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast, Redundancy: "partner", FlushEvery: setup.Never}, Hosts: simteam.Nodes(1, 1, 1, 1)}
	j := c.Open(spec)
	saveSteps(j, 1)
	j.Kill()
	flipIn(c, simjob.Fast, "*", "*")
	spec.Options.Domains = "n1=a,n3=a,*2=b,*4=b" // each set of partners now shares a domain
	j = c.Open(spec)
	c.Must(j.Do(func(r *simjob.Rank) error {
		_, err := r.Engine.Restore(func(*vars.Reader) error { return nil })
		return err
	}))
	wantLog(j, "cannot hold the checkpoint with its redundancy")
	wantPeek(c, 1)
}

func TestFlushKeepsTheTiersCompressedChunks(t *testing.T) {
	const cells = 30_000 // so few that auto would not compress them itself
	want, got := slices.Repeat([]uint64{1, 2, 3}, cells/3), make([]uint64, cells)
	state := func(data []uint64) []vars.Var {
		return []vars.Var{govar.Array("a", data, []int{cells}, layout.Whole([]int{cells}))}
	}
	restore := func(r *simjob.Rank) error {
		clear(got)
		_, err := r.Engine.Restore(func(c *vars.Reader) error { return c.Read(state(got)) })
		return err
	}
	c := simjob.NewCluster(t, *seed)
	spec := simjob.Spec{Hosts: []string{"n1"}, Options: setup.Options{LocalDir: simjob.Fast, FlushEvery: setup.Never, Compress: setup.CompressZstd}}
	j := c.Open(spec)
	c.Must(j.Do(func(r *simjob.Rank) error { return r.Engine.Save(1, state(want)) }))
	saved := j.Ranks[0].Engine.LastSave()
	j.Kill()
	spec.Options.Compress = setup.CompressAuto
	j = c.Open(spec)
	c.Must(errors.Join(j.Do(restore), j.Flush()))
	reports := j.Ranks[0].Engine.Reports()
	if flushed := reports[len(reports)-1]; flushed.Op != "flush" || flushed.Stored != saved.Stored || saved.Stored >= saved.Bytes {
		t.Errorf("the save gives %+v, and the flush %+v", saved, flushed)
	}
	c.Must(j.Close())
	c.Must(c.Open(simjob.Spec{Hosts: []string{"n2"}}).Do(restore))
	if !slices.Equal(got, want) {
		t.Error("the flushed copy holds other values")
	}
}
