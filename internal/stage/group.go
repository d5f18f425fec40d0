// Package stage moves a checkpoint's data from the ranks of a node to one leader,
// which writes it. All layouts are built from it.
//
// Ranks copy, checksum and compress their own chunks into rings of shared
// memory. The leader only writes, while they still copy.
package stage

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"

	"github.com/ckpt-go/ckpt/internal/arena"
	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/team"
)

// A Group is the ranks that one leader writes for, as one of them sees it.
type Group struct {
	All     team.Team
	Members team.Team // the leader is its rank 0
	Leaders team.Team // nil on other ranks; rank 0 of All is its rank 0

	node   team.Team // the ranks of All on this node; may be Members
	ring   *arena.Ring
	others []*arena.Ring // on the leader, the rings of the other members

	inMemory map[string]bool // whether a directory of attempts is
	release  func()          // ends the promise of memory to the attempt's file

	compressors [maxCompressors]compressor
}

// NewGroup divides each node's ranks into groups of at most size, or one group
// if size is not positive. It is collective.
func NewGroup(all team.Team, size int) (_ *Group, err error) {
	g := &Group{All: all, inMemory: map[string]bool{}, release: func() {}}
	if g.Members, err = all.SplitNode(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = g.Close() // all ranks must return the same error
		}
	}()
	if g.node = g.Members; size > 0 {
		members, err := g.node.Split(g.node.Rank() / size)
		if err != nil {
			return nil, err
		}
		g.Members = members
	}
	leaders, err := all.Split(min(g.Members.Rank(), 1))
	if err != nil {
		return nil, err
	}
	if g.Leads() {
		g.Leaders = leaders
	} else if err := leaders.Free(); err != nil {
		return nil, err
	}
	return g, nil
}

// Share gives each rank its ring, which saving needs. It is collective.
func (g *Group) Share() (err error) {
	if err = g.share(arena.Anonymous); err != nil {
		err = g.share(arena.Named)
	}
	if err != nil {
		return err
	}
	return team.Agree(g.All, memory.Survey(g.node)) // for what comes before the first save
}

// Leads reports whether the caller is its group's leader. It is local.
func (g *Group) Leads() bool { return g.Members.Rank() == 0 }

// FirstOnNode reports whether the caller is the lowest rank of its node. It is local.
func (g *Group) FirstOnNode() bool { return g.node.Rank() == 0 }

// share gives each rank a ring, and maps it in the leader.
func (g *Group) share(create func() (*arena.Ring, error)) error {
	var handle arena.Handle
	ring, err := create()
	if g.ring = ring; err == nil {
		handle, err = ring.Handle()
	}
	message, _ := json.Marshal(handle)
	messages, failure := team.Gather(g.Members, message)
	if err = team.Agree(g.All, cmp.Or(failure, err)); err == nil {
		err = team.Agree(g.All, g.attach(messages))
	}
	if err == nil {
		err = team.Agree(g.All, ring.Unlink())
	}
	if err != nil {
		_ = g.closeRings()
	}
	return err
}

func (g *Group) attach(handles [][]byte) error {
	for member := 1; member < len(handles); member++ {
		var h arena.Handle
		if err := json.Unmarshal(handles[member], &h); err != nil {
			return err
		}
		ring, err := arena.Attach(h)
		if err != nil {
			return fmt.Errorf("cannot share memory within the node (CKPT_GROUP_SIZE=1 needs none): %w", err)
		}
		g.others = append(g.others, ring)
	}
	return nil
}

// errDeserted fails an attempt in which a rank has given up waiting on a ring.
var errDeserted = errors.New("a rank of the node has left in the middle of the save")

// await waits for a slot of a ring, unless the other side may never set it.
func (g *Group) await(ring *arena.Ring, slot *arena.Slot, state arena.State) bool {
	shared := ring != g.ring || !g.Leads()
	return slot.Await(state, func() bool { return g.All.Failed() || shared && ring.Deserted() })
}

// cores returns the cores that the caller can use without taking other ranks'.
func (g *Group) cores() int { return max(1, runtime.GOMAXPROCS(0)/g.node.Size()) }

func (g *Group) closeRings() (err error) {
	if g.ring != nil {
		memory.Return(int64(len(g.ring.Data())))
	}
	for _, ring := range append(g.others, g.ring) {
		if ring != nil {
			err = errors.Join(err, ring.Close())
		}
	}
	g.ring, g.others = nil, nil
	return err
}

// Close frees the group's memory and teams, but not All. It is collective.
func (g *Group) Close() error {
	g.release()
	err := g.Members.Free()
	if g.node != g.Members {
		err = cmp.Or(err, g.node.Free())
	}
	if g.Leaders != nil {
		err = cmp.Or(err, g.Leaders.Free())
	}
	return errors.Join(err, g.closeRings())
}
