// Package simjob runs whole jobs of the library inside a test's process: the real engine,
// tiers and layouts, on the pretend ranks of simteam and the pretend disks of memfs.
//
//	c := simjob.NewCluster(t, 1)
//	j := c.Open(simjob.Spec{Hosts: simteam.Nodes(2, 1), Options: setup.Options{Keep: 1}})
//	j.Must(j.Save(1))
//	j.Kill()
//	step, err := c.Open(simjob.Spec{}).Restore()
package simjob

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

// The mount points of a cluster, and the store that jobs open by default.
const (
	Fast  = "/fast"  // each node has its own
	Slow  = "/slow"  // likewise
	Burst = "/burst" // all nodes see the same
	Dir   = "/run/store"
)

// A Cluster is the storage and the clock that jobs share. Only the test's goroutine uses it.
type Cluster struct {
	T       testing.TB
	Disk    *memfs.Disk
	Clock   *simteam.Clock
	seed    uint64
	running map[*Job]bool
}

// NewCluster returns a cluster with empty volumes. The seed chooses the schedules of its jobs.
func NewCluster(t testing.TB, seed uint64) *Cluster {
	clock := new(simteam.Clock)
	disk := memfs.New(clock, memfs.Volume{Path: Fast, Local: true}, memfs.Volume{Path: Slow, Local: true}, memfs.Volume{Path: Burst})
	running := map[*Job]bool{}
	t.Cleanup(func() { // It must not hold on to the disk, since one test may make thousands of clusters.
		for j := range running {
			j.Kill()
		}
	})
	return &Cluster{T: t, Disk: disk, Clock: clock, seed: seed << 32, running: running}
}

// With returns a cluster that has the same clock and another disk, such as what a power cut has left.
func (c *Cluster) With(disk *memfs.Disk) *Cluster {
	c.seed++
	return &Cluster{T: c.T, Disk: disk, Clock: c.Clock, seed: c.seed << 16, running: c.running}
}

// Shell returns a shell on the node n1.
func (c *Cluster) Shell() memfs.Shell { return c.Disk.Shell("n1") }

// Must ends the test unless err is nil.
func (c *Cluster) Must(err error) {
	if err != nil {
		c.T.Helper()
		c.T.Fatal(err)
	}
}

// Listing returns the names of the checkpoints and their records in Dir, oldest first, and
// shortened: "1 2.local 3.partial".
func (c *Cluster) Listing() string {
	var names []string
	for _, name := range c.Shell().Glob(Dir, "ckpt-*") {
		names = append(names, strings.TrimLeft(strings.TrimPrefix(path.Base(name), "ckpt-"), "0"))
	}
	return strings.Join(names, " ")
}

// VerifyHome reads every committed checkpoint in Dir, and returns an error unless each is
// whole, but for the one of the given step.
func (c *Cluster) VerifyHome(damaged int) error {
	shell := c.Shell()
	for _, dir := range shell.Glob(Dir, "ckpt-*[0-9]") {
		m, _, err := directory.ReadManifest(shell, dir)
		if err != nil {
			return err
		}
		r, err := fetch.NewReader(team.Solo, &fetch.Source{FS: shell, Dir: dir, Manifest: m}, 64<<10)
		if err == nil {
			err = r.Verify()
		}
		if err != nil && m.Step != damaged {
			return fmt.Errorf("%s is committed but not whole: %w", dir, err)
		}
	}
	return nil
}
