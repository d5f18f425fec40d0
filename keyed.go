package ckpt

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/shuffle"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// Keyed is one value for each global id: data[i] belongs to ids[i]. T is any type
// without pointers. Ids may be unsorted, sparse or negative.
//
// Each id is saved by one rank, once. A restore fills data with the values of the
// ids passed, which any number of ranks may ask for, as ghosts. An id that is
// saved twice, or asked for but absent, is [ErrMismatch].
func Keyed[T any](name string, ids []int64, data []T) Var {
	return Var{name: name, kind: layout.KindKeyed, state: &keyedState{ids, reflect.ValueOf(data)}}
}

type keyedState struct {
	ids  []int64
	data reflect.Value // a slice
}

func (s *keyedState) check() error {
	if len(s.ids) != s.data.Len() {
		return fmt.Errorf("it has %d ids but %d values", len(s.ids), s.data.Len())
	}
	return nil
}

func (s *keyedState) shares(v *Var) ([]share, error) {
	sh, err := newShare(v, s.data.Type().Elem())
	sh.runs = [][]byte{memoryOf(s.data)}
	return []share{sh, companionOf(v, layout.PartKeys, s.ids)}, cmp.Or(err, s.check())
}

func (s *keyedState) load(_ *Var, stored *variable) (*load, error) {
	into, err := targetOf(s.data.Type().Elem(), stored)
	into = holding(into, s.data)
	return &load{
		ids: s.ids, into: into, size: len(into.Data),
		keep: func() func() {
			old := bytes.Clone(into.Data)
			return func() { copy(into.Data, old) }
		},
	}, cmp.Or(err, s.check())
}

// Blocks is slices of any length by key, such as the patches of an adaptive
// mesh. T is any type without pointers.
//
// Each key is saved by one rank. A restore fills the keys that are in the map,
// which [Checkpoint.Keys] helps to choose, and several ranks may ask for the same
// one. It reads into a slice that has the saved length, and replaces any other.
func Blocks[T any](name string, blocks map[int64][]T) Var {
	return Var{name: name, kind: layout.KindBlocks, state: &blocksState{reflect.ValueOf(blocks)}}
}

type blocksState struct{ blocks reflect.Value }

// keys returns the keys in order, so that an unchanged map gives unchanged chunks.
func (s *blocksState) keys() []int64 {
	keys := make([]int64, s.blocks.Len())
	for i, entries := 0, s.blocks.MapRange(); entries.Next(); i++ {
		reflect.ValueOf(&keys[i]).Elem().SetIterKey(entries)
	}
	slices.Sort(keys)
	return keys
}

func (s *blocksState) shares(v *Var) ([]share, error) {
	sh, err := newShare(v, s.blocks.Type().Elem().Elem())
	keys := s.keys()
	lengths := make([]int64, len(keys))
	sh.runs = make([][]byte, len(keys))
	for i := range keys {
		block := s.blocks.MapIndex(reflect.ValueOf(&keys[i]).Elem())
		sh.runs[i], lengths[i] = memoryOf(block), int64(block.Len())
	}
	return []share{sh, companionOf(v, layout.PartKeys, keys), companionOf(v, layout.PartLengths, lengths)}, err
}

func (s *blocksState) load(_ *Var, stored *variable) (*load, error) {
	target, err := targetOf(s.blocks.Type().Elem().Elem(), stored)
	keys := s.keys()
	return &load{
		ids: keys,
		room: func(i, n int) shuffle.Target {
			key := reflect.ValueOf(&keys[i]).Elem()
			block := s.blocks.MapIndex(key)
			// Spare capacity is not used: it may be the next block of one allocation.
			if block.Len() != n {
				block = reflect.MakeSlice(block.Type(), n, n)
				s.blocks.SetMapIndex(key, block)
			}
			return holding(target, block)
		},
		keep: s.keep, size: s.size(),
	}, err
}

// size returns the bytes of all blocks.
func (s *blocksState) size() (n int) {
	block := reflect.New(s.blocks.Type().Elem()).Elem()
	for entries := s.blocks.MapRange(); entries.Next(); {
		block.SetIterValue(entries)
		n += len(memoryOf(block))
	}
	return n
}

// keep notes the blocks and their contents, since a read may change either.
func (s *blocksState) keep() (undo func()) {
	keys := s.blocks.MapKeys()
	old, contents := make([]reflect.Value, len(keys)), make([]byte, 0, s.size())
	for i, key := range keys {
		old[i] = s.blocks.MapIndex(key)
		contents = append(contents, memoryOf(old[i])...)
	}
	return func() {
		for i, key := range keys {
			s.blocks.SetMapIndex(key, old[i])
			contents = contents[copy(memoryOf(old[i]), contents):]
		}
	}
}

// checkUnique returns an error if an id or key is saved twice, which would make
// the checkpoint useless. It is collective.
func checkUnique(t team.Team, shares []share) error {
	var all []shuffle.IDs
	for i := range shares {
		if sh := &shares[i]; sh.Part == layout.PartKeys {
			all = append(all, shuffle.IDs{Name: sh.Name, Noun: "id", IDs: sh.numbers})
			if sh.Kind == layout.KindBlocks {
				all[len(all)-1].Noun = "key"
			}
		}
	}
	return shuffle.CheckUnique(t, all)
}

// keyLists returns the keys of a Keyed or Blocks, and a list that must be as
// long: the values or the lengths.
func (v *variable) keyLists() (keys, beside shuffle.List, err error) {
	keys, err = v.companion(layout.PartKeys)
	if beside = v.list(); err == nil && v.Kind == layout.KindBlocks {
		beside, err = v.companion(layout.PartLengths)
	}
	if err == nil && keys.Len != beside.Len {
		err = errs.Corrupt("it has %d keys for %d entries", keys.Len, beside.Len)
	}
	if err != nil {
		err = fmt.Errorf("variable %q: %w", v.Name, err)
	}
	return keys, beside, err
}

// readKeyed reads a Keyed or Blocks that some rank asks for; l is nil on the
// others. It is collective.
func readKeyed(r *shuffle.Reader, stored *variable, l *load, partial bool) error {
	keys, beside, err := stored.keyLists()
	if err != nil {
		return team.Blame(0, err)
	}
	l = cmp.Or(l, &load{})
	ask := shuffle.Ask{IDs: l.ids, Partial: partial}
	if stored.Kind == layout.KindKeyed {
		return r.Keyed(keys, beside, ask, l.into)
	}
	return r.Blocks(keys, beside, stored.list(), ask, l.room)
}

// Keys returns the caller's share of the keys of a [Blocks], and the number of
// elements in each block. For a [Keyed] it returns ids, and no lengths. The
// shares are even, and together list each key once. It is collective, with the
// same name.
func (c *Checkpoint) Keys(name string) (keys []int64, lengths []int, err error) {
	v, stored, array := Var{name: name}, c.variables[name], -1
	switch {
	case stored == nil:
		err = v.blame(c.errAbsent())
	case !hasKeys(stored.Kind):
		err = v.blame(fmt.Errorf("saved as %v, which has no keys", stored.Array))
	default:
		array = stored.data
	}
	if err = c.enter(callKeys, err, int64(array)); err == nil {
		keys, lengths, err = c.keys(stored)
	}
	if err != nil {
		return nil, nil, c.leave(err)
	}
	return keys, lengths, nil
}

func (c *Checkpoint) keys(stored *variable) (keys []int64, lengths []int, _ error) {
	keyList, lengthList, err := stored.keyLists()
	if err != nil {
		return nil, nil, team.Blame(0, err)
	}
	lo, hi := team.Share(keyList.Len, c.team.Size(), c.team.Rank())
	keys = make([]int64, hi-lo)
	wants := []fetch.Want{keyList.Want(bytesOf(keys), lo)}
	if stored.Kind == layout.KindBlocks {
		lengths = make([]int, hi-lo)
		wants = append(wants, lengthList.Want(bytesOf(lengths), lo))
	}
	if err := c.source.Read(wants, nil); err != nil {
		return nil, nil, err
	}
	_, err = shuffle.AddLengths(0, lengths, stored.list())
	return keys, lengths, team.Agree(c.team, err)
}
