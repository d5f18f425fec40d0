package tolerance

import (
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
)

// rounded returns what a plain save and a restore make of some cells.
func rounded(t *testing.T, cells []float64, tol *quantize.Tolerance) []float64 {
	j := simjob.NewCluster(t, 1).Open(simjob.Spec{Hosts: simteam.Nodes(1)})
	save(j, 0, "rows", cells, tol)
	got, _ := restore[float64](j, "rows", len(cells))
	j.Must(j.Close())
	return got
}

func TestCompressedWhateverTheSetting(t *testing.T) {
	cells := wave(1200)
	want := rounded(t, cells, absolute(0.01))
	for _, opts := range []setup.Options{
		{},
		{Compress: setup.CompressNone},
		{Compress: setup.CompressNone, Layout: setup.LayoutShared},
		{Compress: setup.CompressNone, Buffer: 64 << 10}, // The state streams through the ring.
	} {
		j := simjob.NewCluster(t, 1).Open(simjob.Spec{Options: opts})
		for step := range 2 {
			save(j, step, "halo", cells, absolute(0.01))
			ratio := j.Ranks[0].Engine.LastSave().Ratio
			if got, _ := restore[float64](j, "halo", len(cells)); !same(got, want) || ratio < 8 {
				t.Errorf("with %+v, step %d shrinks %v times, and the same bits is %t", opts, step, ratio, same(got, want))
			}
		}
	}
}

func TestIncremental(t *testing.T) {
	cells := wave(300)
	coarse, oneRank := rounded(t, cells, absolute(0.1)), slices.Clone(cells)
	oneRank[0] = 2.5
	jittered := slices.Clone(coarse)
	for i := range jittered {
		jittered[i] += 0.001
	}
	for _, layout := range []string{setup.LayoutNode, setup.LayoutShared} {
		c := simjob.NewCluster(t, 1)
		j := c.Open(simjob.Spec{Options: setup.Options{Layout: layout, Incremental: setup.On, FullEvery: 100}})
		for step, test := range []struct {
			what   string
			cells  []float64
			bound  float64
			writes string
		}{
			{"the first save", cells, 1e-3, "all"},
			{"no change", cells, 1e-3, "none"},
			{"a change on one rank", oneRank, 1e-3, "some"},
			{"a finer bound", cells, 1e-6, "all"},
			{"a coarser bound", cells, 0.1, "all"},
			{"changes that are rounded away", jittered, 0.1, "none"},
			{"the rounded numbers, saved exactly", coarse, 0, "none"},
			{"no bound", cells, 0, "all"},
		} {
			tol := absolute(test.bound)
			if test.bound == 0 {
				tol = nil
			}
			save(j, step, "halo", test.cells, tol)
			report, writes := j.Ranks[0].Engine.LastSave(), "some"
			switch report.Written {
			case 0:
				writes = "none"
			case report.Stored:
				writes = "all"
			}
			// A restore by the writer would make its next save a full one.
			reader := c.Open(simjob.Spec{Hosts: simteam.Nodes(2), Options: setup.Options{ReadOnly: true}})
			got, bound := restore[float64](reader, "halo", len(cells))
			if exact := same(got, rounded(t, test.cells, tol)); !exact || bound != test.bound || writes != test.writes {
				t.Errorf("%s, %s: it writes %s, the bound is %v, and the same bits is %t", layout, test.what, writes, bound, exact)
			}
			c.Must(reader.Close())
		}
	}
}

func TestLocalTiers(t *testing.T) {
	cells := rugged(special64)
	want := rounded(t, cells, relative(1e-3))
	for _, layout := range []string{setup.LayoutNode, setup.LayoutShared} {
		c := simjob.NewCluster(t, 1)
		expect := func(what string, j *simjob.Job) {
			t.Helper()
			if got, bound := restore[float64](j, "blocks", len(cells)); !same(got, want) || bound != 8e-3 {
				t.Errorf("%s, %s: the bound is %v, and the same bits is %t", layout, what, bound, same(got, want))
			}
		}
		spec := simjob.Spec{Hosts: simteam.Nodes(2, 1, 1), Options: setup.Options{
			Layout: layout, Compress: setup.CompressNone, LocalDir: simjob.Fast, Redundancy: "xor", FlushEvery: setup.Never,
		}}
		j := c.Open(spec)
		save(j, 1, "blocks", cells, relative(1e-3))
		j.Kill()
		if c.Listing() != "1.local" {
			t.Fatalf("the store has %s", c.Listing())
		}
		c.Disk.Wipe("n1")
		j = c.Open(spec)
		expect("rebuilt from parity", j)
		c.Must(j.Flush())
		j.Kill()
		for _, host := range spec.Hosts {
			c.Disk.Wipe(host)
		}
		expect("flushed", c.Open(simjob.Spec{}))
	}
}
