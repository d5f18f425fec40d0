package tiertest

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"

	_ "github.com/ckpt-go/ckpt/aggregate" // sets stage.NewGroup
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A rank drives its tier as the engine does. Its methods are collective.
type rank struct {
	*simteam.Rank
	tier.Tier
	env    Env
	layout stage.Layout
	state  *simjob.State
}

// run calls body on each rank of a job that has the tier open.
func run(t *testing.T, open Opener, c storage, readOnly bool, body func(*rank)) {
	t.Helper()
	config := simteam.Config{Hosts: simteam.Nodes(2, 1, 1), Can: team.Abilities{Concurrent: true}}
	simteam.Run(t, config, func(sim *simteam.Rank) {
		group, err := stage.NewGroup(sim.World, 0)
		sim.Check(err)
		sim.Check(group.MapRings())
		env := Env{Group: group, FS: vfs.Routed(c.Disk.Process(sim.Host)), Dir: c.Dir(), Clock: c.Clock, ReadOnly: readOnly}
		env.Log = slog.New(slog.DiscardHandler)
		opened, release, err := open(env)
		sim.Check(err)
		body(&rank{sim, opened, env, c.Layout(opened), simjob.NewState(500, len(config.Hosts), sim.ID)})
		sim.Check(errors.Join(release(), group.Close()))
	})
}

// once runs work on rank 0, at a time when the other ranks and all deletions are at rest.
func (r *rank) once(work func()) {
	<-r.Idle()
	r.Barrier()
	if r.ID == 0 {
		work()
	}
	r.Barrier()
}

// The stages of an attempt.
const (
	begun = iota
	reserved
	written
	sealed
)

// attempt takes a checkpoint of a step as far as the given stage. A sequence number that is
// not 0 makes it a copy.
func (r *rank) attempt(step, sequence, until int) (tier.Attempt, *format.Manifest) {
	m := &format.Manifest{Version: format.BaseVersion, Sequence: sequence, Step: step, Ranks: r.World.Size(), Layout: "node"}
	a := &stage.Attempt{Group: r.env.Group, Log: r.env.Log, Manifest: m}
	parts, err := vars.Agree(r.World, step, r.state.At(step))
	r.Check(err)
	m.Arrays, a.Sources, err = parts.Place(r.World, false)
	r.Check(err)
	attempt, err := r.Begin(0, a.Bytes())
	if attempt == nil {
		r.Fatalf("an empty place has no room: %v", err)
	}
	if until >= reserved {
		r.Check(attempt.Reserve(a))
	}
	if until >= written {
		transfer, err := a.Group.Stage(a, r.layout)
		r.Check(err)
		_, err = transfer.Finish()
		r.Check(err)
	}
	if until >= sealed {
		r.Check(attempt.Seal(nil))
	}
	return attempt, m
}

// save commits a checkpoint of a step, and returns its sequence number.
func (r *rank) save(step int) int {
	attempt, m := r.attempt(step, 0, sealed)
	r.Check(team.OnFirst(r.World, attempt.Commit))
	return m.Sequence
}

func (r *rank) manifest(sequence int) *format.Manifest {
	m, err := team.Decide(r.World, func() (*format.Manifest, error) { return r.Manifest(sequence) })
	r.Check(err)
	return m
}

// wantState fails the test unless src holds the state of a step, bit for bit.
func (r *rank) wantState(src *fetch.Source, step int) {
	reader, err := fetch.NewReader(r.World, src, 0)
	r.Check(err)
	r.Check(vars.NewReader(vars.ReaderConfig{Team: r.World, Manifest: src.Manifest, Source: reader}).Read(r.state.Clear()))
	r.Check(r.state.Check(step))
}

func (r *rank) wantCheckpoint(sequence, step int) {
	for _, verify := range []bool{false, true} {
		c, err := r.Open(sequence, r.manifest(sequence), verify)
		r.Check(err)
		if c.Unprotected || verify && c.Repairable {
			r.Errorf("with verify %v, a whole checkpoint opens as %+v", verify, c)
		}
		r.wantState(c.Source, step)
	}
}

func (r *rank) wantList(want ...int) {
	r.once(func() {
		if entries, err := r.List(); err != nil || !slices.Equal(tier.Sequences(entries), want) {
			r.Errorf("the tier lists %v, %v; want %v", entries, err, want)
		}
	})
}

// A storage is everything in which a tier may keep files.
type storage struct {
	*simjob.Cluster
	Remote
}

// dataFiles returns the data files that the first node can see.
func (s storage) dataFiles() []string {
	files := s.Shell().Glob("/*/*/*/*.dat")
	for name := range s.Contents() {
		if strings.HasSuffix(name, ".dat") {
			files = append(files, name)
		}
	}
	return files
}
