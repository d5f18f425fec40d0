package aggregate

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/ring"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
)

// A group implements stage.Group.
type group struct {
	all, members, leaders team.Team
	node                  team.Team // all ranks of this node; may be the same team as members

	ring    ring.Ring
	others  []ring.Ring // on the leader, the rings of the other members
	history history

	account  account
	inMemory map[string]bool // whether each directory of checkpoints lies in memory
	release  func()          // releases the memory that is set aside for the attempt's file

	encoders encoders
	gauges   gauges
}

func init() { stage.NewGroup = newGroup }

func newGroup(all team.Team, size int) (_ stage.Group, err error) {
	g := &group{all: all, account: accountOf(all), inMemory: map[string]bool{}, release: func() {}}
	if g.members, err = all.SplitNode(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = g.Close() // all ranks must return the same error
		}
	}()
	g.node, g.gauges = g.members, newGauges(g.members)
	if size > 0 {
		members, err := g.node.Split(g.node.Rank() / size)
		if err != nil {
			return nil, err
		}
		g.members = members
	}
	leaders, err := all.Split(min(g.members.Rank(), 1))
	if err != nil {
		return nil, err
	}
	if g.Leads() {
		g.leaders = leaders
	} else if err := leaders.Free(); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *group) All() team.Team     { return g.all }
func (g *group) Members() team.Team { return g.members }
func (g *group) Leaders() team.Team { return g.leaders }
func (g *group) Leads() bool        { return g.members.Rank() == 0 }
func (g *group) FirstOnNode() bool  { return g.node.Rank() == 0 }

func (g *group) MapRings() (err error) {
	g.gauges.idle() // starts the measurement that the first save will go by
	for _, create := range ring.Makers(g.all) {
		if err = g.mapRings(create); err == nil {
			return team.Agree(g.all, memory.Survey(g.node)) // Warm and a restore need the budget
		}
	}
	return err
}

// mapRings gives each rank a ring of one kind, which its leader attaches. It fails
// on all ranks or none.
func (g *group) mapRings(create ring.Maker) error {
	var handle string
	own, err := create(g.all)
	if err == nil {
		g.ring = own
		handle, err = own.Handle()
	}
	handles, failure := team.Gather(g.members, []byte(handle))
	err = team.Agree(g.all, cmp.Or(failure, err))
	if err == nil {
		err = team.Agree(g.all, g.attach(handles))
	}
	if err == nil {
		err = team.Agree(g.all, own.Unlink())
	}
	if err != nil {
		_ = g.closeRings()
	}
	return err
}

// attach gives the leader the rings of the other members. Other ranks have no handles.
func (g *group) attach(handles [][]byte) error {
	for member := 1; member < len(handles); member++ {
		other, err := ring.Attach(g.all, string(handles[member]))
		if err != nil {
			return fmt.Errorf("cannot share memory within the node (CKPT_GROUP_SIZE=1 needs none): %w", err)
		}
		g.others = append(g.others, other)
	}
	return nil
}

// errAbandoned fails an attempt in which a rank has given up waiting on a ring.
var errAbandoned = errors.New("a rank of the node has left in the middle of the save")

// await waits until a slot of a ring has the given state. It returns false if the
// rank on the ring's other side may never set that state.
func (g *group) await(r ring.Ring, slot *ring.Slot, state ring.State) bool {
	shared := r != g.ring || !g.Leads()
	return ring.Await(r, slot, state, func() bool { return g.all.Failed() || shared && r.Abandoned() })
}

func (g *group) closeRings() (err error) {
	if g.ring != nil {
		g.account.giveBack(int64(len(g.ring.Data())))
	}
	for _, r := range append(g.others, g.ring) {
		if r != nil {
			err = errors.Join(err, r.Close())
		}
	}
	g.ring, g.others = nil, nil
	return err
}

func (g *group) Close() error {
	g.release()
	err := g.members.Free()
	if g.node != g.members {
		err = cmp.Or(err, g.node.Free())
	}
	if g.leaders != nil {
		err = cmp.Or(err, g.leaders.Free())
	}
	return errors.Join(err, g.closeRings())
}
