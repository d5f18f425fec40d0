package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A campaign is stores that survive the jobs that write them.
type campaign struct {
	Stores []outpost
	Cells  int    // of the state; campaignState by default
	Saves  int    // to each store, before the job ends; negative for no end
	Until  string // a file whose creation ends the job
	Tidy   bool   // the first save must clear all debris
	// Rank Victim kills itself before the first operation of its second save
	// that matches DieAt, as in "write /path".
	DieAt  string
	Victim int
}

// An outpost is one store of a campaign.
type outpost struct {
	Dir     string
	Variant variant
	Promise promise
}

// An event tells the test what a rank knew of a store when it died.
type event struct {
	Store   int
	Promise promise
}

const campaignState = 120_000 // enough for direct writes

func newCampaign(root string, variants ...variant) *campaign {
	c := &campaign{Saves: -1}
	for _, v := range variants {
		c.Stores = append(c.Stores, outpost{filepath.Join(root, v.String()), v, nothingSaved})
	}
	return c
}

// survivor restores each store, checks it against its promise, and saves on.
var survivor = mpitest.Define("survivor", func(r *mpitest.Rank, c campaign) {
	say := func(line string) {
		r.Check(r.World.Barrier())
		if r.World.Rank() == 0 {
			fmt.Println(line)
		}
	}
	armed := c.arm(r)
	s := newState(r.World, cmp.Or(c.Cells, campaignState))
	stores := make([]*ckpt.Store, len(c.Stores))
	say("restoring")
	for i, o := range c.Stores {
		stores[i] = testkit.Open(r, o.Dir, o.Variant.Options())
		step, err := s.restore(stores[i])
		r.Check(err)
		r.Check(o.Promise.check(step))
		testkit.Once(r, func() { r.Check(whole(o.Dir, 0)) })
		c.Stores[i].Promise.Steps = []int{step}
	}
	say("saving")
	for n := 0; n != c.Saves && !c.over(r); n++ {
		armed.Store(n == 1)
		for i := range c.Stores {
			c.save(r, i, stores[i], s)
			if o := c.Stores[i]; n == 0 && c.Tidy && r.World.Rank() == 0 {
				r.Check(tidy(o.Dir, o.Variant.Options()))
			}
		}
		if n == 0 {
			say("saved")
		}
	}
	for _, store := range stores {
		r.Check(store.Close())
	}
})

func (c *campaign) arm(r *mpitest.Rank) *atomic.Bool {
	armed := new(atomic.Bool)
	if c.DieAt != "" && r.World.Rank() == c.Victim {
		fatal := regexp.MustCompile(c.DieAt)
		vfs.Default = faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
			if armed.Load() && fatal.MatchString(fmt.Sprint(op.Kind, " ", op.Path)) {
				r.Check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
			}
			return run()
		})
	}
	return armed
}

func (c *campaign) over(r *mpitest.Rank) bool {
	if c.Until == "" {
		return false
	}
	_, err := os.Stat(c.Until)
	return anyRank(r, err == nil)
}

func (c *campaign) save(r *mpitest.Rank, i int, store *ckpt.Store, s *state) {
	o := &c.Stores[i]
	o.Promise.Last++
	step := o.Promise.Last
	vars := s.at(step)
	o.Promise.Steps = append(o.Promise.Steps, step)
	r.Report(event{i, o.Promise})
	if o.Variant.Background {
		r.Check(o.Variant.Save(store, step, vars...))
	} else {
		r.Check(store.Save(step, vars...))
	}
	o.Promise.Steps = []int{step}
	r.Report(event{i, o.Promise})
	r.Check(store.Wait())
}

// bury waits for a job that has been killed, and takes the latest promises that
// any of its ranks made.
func (c *campaign) bury(t *testing.T, job *mpitest.Job, ranks int) {
	t.Helper()
	out, err := job.Wait()
	if err == nil || slices.ContainsFunc(strings.Split(err.Error(), "\n"), ownFailure) {
		t.Fatalf("got %v, want a job that ran well until it was killed\n%+v\n%s", err, c, out.Output)
	}
	for rank := range ranks {
		for _, e := range mpitest.ReportsOf[event](t, out, rank) {
			if p := &c.Stores[e.Store].Promise; e.Promise.Last > p.Last || e.Promise.Last == p.Last && len(e.Promise.Steps) == 1 {
				*p = e.Promise
			}
		}
	}
}

// ownFailure reports whether a line is that of a rank which failed by itself. The
// survivors of a kill may hear of it from MPI before the launcher ends them.
func ownFailure(line string) bool {
	return strings.HasPrefix(line, "rank ") && !strings.Contains(line, "MPI_")
}

// finish runs a last job, which must restore, save and end well.
func (c campaign) finish(t *testing.T, cluster mpitest.Cluster) {
	t.Helper()
	c.Saves, c.DieAt = 1, ""
	survivor.Run(t, cluster, c)
}

// TestKillInEachPhase keeps one checkpoint, and kills a leader at each stage of
// writing the next and pruning the last.
func TestKillInEachPhase(t *testing.T) {
	mpitest.Slow(t)
	phases := []struct {
		name, at string
		victim   int
		want     int // the step that restores, counted from the one before
	}{
		{"reserve", `^write .*manifest`, 0, 0},
		{"write", `^write .*\.(dat|h5)$`, 2, 0},
		{"sync", `^sync .*\.(dat|h5)$`, 2, 0},
		{"manifest", `^sync .*manifest`, 0, 0},
		{"commit", `^rename .*\.partial$`, 0, 0},
		{"publish", `^syncdir .*/store$`, 0, 1},
		{"retire", `^rename .*\d$`, 0, 1},
		{"erase", `^remove .*\.pruned/`, 0, 1},
	}
	all := variants()
	for i, v := range all {
		t.Run(v.String(), func(t *testing.T) {
			c := &campaign{Stores: []outpost{{filepath.Join(t.TempDir(), "store"), v, nothingSaved}}, Saves: 2, Tidy: true}
			for j, phase := range phases {
				// An incremental store keeps the full checkpoint before, and so prunes less often.
				if (i+j)%oneIn(len(phases)) != 0 || v.Incremental && j >= len(phases)-2 {
					continue
				}
				c.DieAt, c.Victim = phase.at, phase.victim
				before := c.Stores[0].Promise.Last + 1
				c.bury(t, survivor.Start(t, threeRanks, *c), 3)
				p := &c.Stores[0].Promise
				if want := before + phase.want; slices.Contains(p.Steps, want) {
					p.Steps = []int{want}
				} else {
					t.Fatalf("killed at %s with the promise %+v, want step %d in it", phase.name, p, want)
				}
			}
			c.finish(t, mpitest.Cluster{Ranks: 2})
		})
	}
}

var slowDisk = mpitest.Define("slow disk", func(r *mpitest.Rank, c campaign) {
	var stalled atomic.Bool
	vfs.Default = faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
		if op.Kind == faultfs.Sync && stalled.Load() && r.World.Rank() == 2 {
			time.Sleep(time.Hour)
		}
		return run()
	})
	s := newState(r.World, campaignState)
	var stores []*ckpt.Store
	for _, o := range c.Stores {
		stores = append(stores, testkit.Open(r, o.Dir, o.Variant.Options()))
		r.Check(stores[len(stores)-1].Save(1, s.at(1)...))
	}
	stalled.Store(true)
	for _, store := range stores {
		r.Check(store.SaveAsync(2, s.at(2)...))
	}
	time.Sleep(200 * time.Millisecond) // time enough for a wrong commit or prune
	testkit.Once(r, func() { fmt.Println("returned") })
	time.Sleep(time.Hour)
})

// TestNotPublishedEarly kills a job after SaveAsync has returned, while one
// leader's disk has yet to finish.
func TestNotPublishedEarly(t *testing.T) {
	c := newCampaign(t.TempDir(), slices.DeleteFunc(variants(), func(v variant) bool { return !v.Background })...)
	job := slowDisk.Start(t, threeRanks, *c)
	job.WaitLine("returned")
	job.Kill()
	c.bury(t, job, 3)
	for i := range c.Stores {
		c.Stores[i].Promise = promise{Steps: []int{1}, Last: 2}
	}
	c.Tidy = true
	c.finish(t, mpitest.Cluster{Ranks: 2})
}

// TestSoak kills jobs at random moments. Each restarts the same store on another
// number of ranks, and saves in another way.
func TestSoak(t *testing.T) {
	rng := rand.New(rand.NewPCG(*seed, 1))
	all, tally := variants(), counts{}
	c := newCampaign(t.TempDir(), all[0])
	dir, lastHost := c.Stores[0].Dir, ""
	for range *kills {
		cluster, host := mpitest.Cluster{Ranks: 1 + rng.IntN(5)}, "head"
		if rng.IntN(10) == 0 {
			cluster, host = mpitest.Cluster{Nodes: []int{1 + rng.IntN(2), 1 + rng.IntN(2)}}, "n1"
		}
		cluster.PlainInit = rng.IntN(4) == 0
		cluster.Env = []string{fmt.Sprint("CKPT_GROUP_SIZE=", 1+rng.IntN(3)), "CKPT_BUFFER=" + []string{"128KiB", "64MiB"}[rng.IntN(2)]}
		// Debris from another host waits until it is surely abandoned.
		c.Stores[0].Variant, c.Tidy = all[rng.IntN(len(all))], host == lastHost
		job := survivor.Start(t, cluster, *c)
		lastHost = host
		if rng.IntN(10) == 0 {
			job.WaitLine("restoring")
			lastHost = ""
		} else {
			job.WaitLine("saving")
			time.Sleep(time.Duration(rng.Int64N(int64(60 * time.Millisecond))))
		}
		if victim := rng.IntN(cluster.Size() + 1); victim < cluster.Size() {
			job.Signal(victim, syscall.SIGKILL)
		} else {
			job.Kill()
		}
		c.bury(t, job, cluster.Size())
		tally["kills"]++
		tally["with an unfinished checkpoint"] += min(len(testkit.Glob(dir, "*.partial")), 1)
		tally["with a half-deleted one"] += min(len(testkit.Glob(dir, "*.pruned")), 1)
	}
	c.Tidy = lastHost == "head"
	c.finish(t, threeRanks)
	tally["saves begun"] = c.Stores[0].Promise.Last
	t.Log(tally)
}

// TestNoStaleSharedMemory kills ten jobs in mid-save, beside one that runs on.
func TestNoStaleSharedMemory(t *testing.T) {
	mpitest.Large(t)
	if os.Getenv("MPITEST_NAMESPACES") != "off" {
		// Each job would get a /dev/shm of its own, so give them one node to share.
		mpitest.NeedNodes(t)
		self, err := os.Executable()
		check(t, err)
		cmd := exec.Command("../../scripts/cluster.sh", self, "-test.run=^"+t.Name()+"$", "-test.timeout=4m")
		cmd.Env = append(os.Environ(), "MPITEST_NAMESPACES=off")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	all := variants()
	bystander := newCampaign(t.TempDir(), all[0])
	bystander.Until = filepath.Join(t.TempDir(), "stop")
	other := survivor.Start(t, mpitest.Cluster{Ranks: 2}, *bystander)
	other.WaitLine("saved")
	c := newCampaign(t.TempDir(), all[0])
	c.Tidy = true
	for i := range 10 {
		c.Stores[0].Variant, c.DieAt = all[i*5%len(all)], `^sync .*\.(dat|h5)$`
		c.bury(t, survivor.Start(t, mpitest.Cluster{Ranks: 2}, *c), 2)
		if stale := testkit.Glob("/dev/shm/*ckpt*"); len(stale) > 0 {
			t.Fatalf("after %d kills: %v", i+1, stale)
		}
	}
	if len(rings(fmt.Sprint(other.PID(0)))) == 0 {
		t.Error("the other job has lost its shared memory")
	}
	check(t, os.WriteFile(bystander.Until, nil, 0o600))
	if out, err := other.Wait(); err != nil {
		t.Fatalf("the other job: %v\n%s", err, out.Output)
	}
	if os.Getenv("CLUSTER_DIR") != "" && len(rings("[0-9]*")) > 0 {
		t.Errorf("shared memory is left after its jobs: %v", rings("[0-9]*"))
	}
	c.finish(t, threeRanks)
	if step, err := newState(nil, campaignState).peek(bystander.Stores[0].Dir, ckpt.Options{}); step == 0 || err != nil {
		t.Errorf("the other job's store: step %d, %v", step, err)
	}
}

// rings returns the descriptors of the library's shared memory in some processes.
func rings(pids string) []string {
	return slices.DeleteFunc(testkit.Glob("/proc", pids, "fd", "*"), func(fd string) bool {
		target, _ := os.Readlink(fd) // it may have been closed
		return !strings.HasPrefix(target, "/memfd:ckpt") && !strings.HasPrefix(target, "/dev/shm/ckpt")
	})
}
