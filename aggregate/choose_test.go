package aggregate_test

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/testing/stagetest"
)

const slowStorage, fastStorage = 1, 1e15 // bytes a second

// startAlone returns a job of one rank, which leads itself.
func startAlone(t *testing.T, volume memfs.Volume) *stagetest.Job {
	j := start(t, stagetest.Config{Hosts: simteam.Nodes(1), Volume: volume})
	t.Cleanup(j.Close)
	return j
}

// storedShare returns the part of a checkpoint's bytes that it takes on disk.
func storedShare(r stagetest.Result) float64 {
	return float64(r.Manifest.Stored) / float64(r.Manifest.Bytes)
}

// withBacklog returns a Mode.Adjust under which nothing is written before the last source is read.
func withBacklog() func(int, *stage.Attempt) {
	gate := make(chan struct{})
	return func(rank int, a *stage.Attempt) {
		onWrite(func(*faultfs.Op) { <-gate })(rank, a)
		last, open := &a.Sources[len(a.Sources)-1], sync.OnceFunc(func() { close(gate) })
		last.Load = func() ([]byte, error) {
			open()
			return last.View.Data, nil
		}
	}
}

func TestFirstSaveCompressesOnceTheStorageHasABacklog(t *testing.T) {
	state := stagetest.NewState(1, []int{12 * mib / 8}, []int{1})
	r := startAlone(t, memfs.Volume{}).MustSave(state, stagetest.Mode{Auto: true, Adjust: withBacklog()})
	if share := storedShare(r); share < 0.8 || share > 0.9 {
		t.Errorf("%.2f of the bytes are stored; want two thirds of them raw, and the others halved", share)
	}
}

func TestAutoGoesByTheMeasuredSpeeds(t *testing.T) {
	state := stagetest.NewState(1, []int{2 * mib / 8}) // too small for a backlog to count, unless the ring is capped
	waiting := func(_ int, a *stage.Attempt) { a.Awaited = func() bool { return true } }
	within := func(d time.Duration) func(int, *stage.Attempt) {
		return func(_ int, a *stage.Attempt) { a.Leisure = d }
	}
	for name, c := range map[string]struct {
		mode       stagetest.Mode
		rate       float64
		idle       bool
		compresses bool
	}{
		"slow storage":              {rate: slowStorage, compresses: true},
		"fast storage":              {rate: fastStorage},
		"busy cores":                {mode: stagetest.Mode{Background: true}, rate: slowStorage},
		"idle cores":                {mode: stagetest.Mode{Background: true}, rate: slowStorage, idle: true, compresses: true},
		"idle cores, fast storage":  {mode: stagetest.Mode{Background: true}, rate: fastStorage, idle: true},
		"a waiting program":         {mode: stagetest.Mode{Background: true, Adjust: waiting}, rate: slowStorage, compresses: true},
		"a small ring":              {mode: stagetest.Mode{Background: true, Buffer: stagetest.SmallBuffer}, rate: slowStorage, compresses: true},
		"the next save is near":     {mode: stagetest.Mode{Background: true, Adjust: within(time.Hour)}, rate: slowStorage, compresses: true},
		"the next save is far":      {mode: stagetest.Mode{Background: true, Adjust: within(1e4 * time.Hour)}, rate: slowStorage},
		"late, but a slower codec":  {mode: stagetest.Mode{Background: true, Adjust: within(1)}, rate: fastStorage},
		"a flush beside busy cores": {mode: stagetest.Mode{Flush: true}, rate: slowStorage},
		"a flush that is awaited":   {mode: stagetest.Mode{Flush: true, Adjust: waiting}, rate: slowStorage, compresses: true},
	} {
		t.Run(name, func(t *testing.T) {
			j := startAlone(t, memfs.Volume{})
			j.MustSave(state, stagetest.Mode{Compress: true, Buffer: c.mode.Buffer}) // measures the codec
			aggregate.Pretend(j.Groups[0], c.rate, c.idle)
			c.mode.Auto = true
			if share := storedShare(j.MustSave(state, c.mode)); c.compresses && share > 0.55 || !c.compresses && share != 1 {
				t.Errorf("%.2f of the bytes are stored", share)
			}
		})
	}
}

func TestAutoChoosesForEachArrayAndKeepsAdapting(t *testing.T) {
	const cells = 3 * mib / 8
	state, j := stagetest.NewState(1, []int{cells}, []int{cells}), startAlone(t, memfs.Volume{})
	halves, noise := state.Data[0], make([]byte, 8*cells)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	state.Data[0] = noise
	j.MustSave(state, stagetest.Mode{Compress: true})
	save := func() float64 {
		aggregate.Pretend(j.Groups[0], slowStorage, false)
		return storedShare(j.MustSave(state, stagetest.Mode{Auto: true, Buffer: stagetest.SmallBuffer}))
	}
	if share := save(); share < 0.74 || share > 0.78 {
		t.Errorf("%.2f of the bytes are stored; want the noise raw, and the other array halved", share)
	}
	state.Data[0] = halves
	save()
	if share := save(); share > 0.55 {
		t.Errorf("%.2f of the bytes are stored after both arrays have come to shrink", share)
	}
}

func TestAutoLeavesFilesInMemoryRaw(t *testing.T) {
	state, j := stagetest.NewState(1, []int{2 * mib / 8}), startAlone(t, memfs.Volume{InMemory: true})
	j.MustSave(state, stagetest.Mode{Compress: true})
	aggregate.Pretend(j.Groups[0], slowStorage, true)
	if share := storedShare(j.MustSave(state, stagetest.Mode{Auto: true})); share != 1 {
		t.Errorf("%.2f of the bytes are stored", share)
	}
}

func TestAutoNeedsNoMemoryThatIsNotSpare(t *testing.T) {
	state, j := stagetest.NewState(1, []int{12 * mib / 8}, []int{1}), startAlone(t, memfs.Volume{})
	(&aggregate.Ledger{Spare: 20 * mib, Utmost: 20 * mib}).Meter(j.Groups[0])
	if share := storedShare(j.MustSave(state, stagetest.Mode{Auto: true, Adjust: withBacklog()})); share != 1 {
		t.Errorf("%.2f of the bytes are stored", share)
	}
}

func TestOnlyLargeSavesMeasureTheStorage(t *testing.T) {
	j := startAlone(t, memfs.Volume{})
	for _, bytes := range []int{mib, 5 * mib} {
		j.MustSave(stagetest.NewState(1, []int{bytes / 8}), stagetest.Mode{Auto: true})
		if rate := aggregate.StorageRate(j.Groups[0]); rate > 0 != (bytes > mib) {
			t.Errorf("after %d bytes, the rate is %v", bytes, rate)
		}
	}
}

func TestOnlyAStallThatCompressesCutsBricks(t *testing.T) {
	state := stagetest.NewState(1, []int{5, 200, 400})
	adaptive := func(_ int, a *stage.Attempt) { a.Tiling = stage.Adaptive }
	for _, c := range []struct {
		mode   stagetest.Mode
		volume memfs.Volume
		slabs  bool
	}{
		{stagetest.Mode{}, memfs.Volume{}, false},
		{stagetest.Mode{}, memfs.Volume{InMemory: true}, true},
		{stagetest.Mode{Background: true}, memfs.Volume{}, true},
		{stagetest.Mode{Background: true, Buffer: 2 * mib}, memfs.Volume{}, false},
	} {
		c.mode.Auto, c.mode.Adjust = true, adaptive
		first := startAlone(t, c.volume).MustSave(state, c.mode).Chunks[0].Box
		if (first.Size[0] == 1) != c.slabs {
			t.Errorf("%+v cuts chunks like %v", c, first)
		}
	}
}
