package vars

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/shuffle"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// Keyed is one value for each global id: element i of data belongs to ids[i].
func Keyed(name string, t elem.Native, ids []int64, data Memory) Var {
	return typed(name, layout.KindKeyed, t, &keyedState{t, ids, data})
}

type keyedState struct {
	element elem.Native
	ids     []int64
	data    Memory
}

func (s *keyedState) checkLength() error {
	n, err := countElements(s.element, s.data.Size())
	if err == nil && n != len(s.ids) {
		err = fmt.Errorf("it has %d ids but %d values", len(s.ids), n)
	}
	return err
}

func (s *keyedState) contributions(v *Var) ([]contribution, error) {
	c, err := listOf(v, s.element, s.data)
	return []contribution{c, companionOf(v, layout.PartKeys, s.ids)}, cmp.Or(err, s.checkLength())
}

func (s *keyedState) load(_ *Var, stored *storedVar) (*load, error) {
	l, err := newLoad(s.element, stored)
	if err != nil {
		return nil, err
	}
	r := listRegion(s.data, 0, s.element.Size)
	l.backUp, l.backUpSize = r.backUp, s.data.Size()
	l.ids = s.ids
	l.values = func() shuffle.Target { return l.target(l.destination(r).Data) }
	return l, s.checkLength()
}

// A Block is the elements that belong to one key, in host memory.
type Block struct {
	Key  int64
	Data []byte
}

// A BlockSet is blocks with distinct keys, whose lengths a restore changes.
type BlockSet interface {
	// Blocks returns a new slice of all the blocks, in any order.
	Blocks() []Block
	// Resize gives a key a block of another length, with any contents, and returns it.
	Resize(key int64, length int) ([]byte, error)
}

// Blocks is lists of any length by key.
func Blocks(name string, t elem.Native, set BlockSet) Var {
	return typed(name, layout.KindBlocks, t, &blocksState{t, set})
}

type blocksState struct {
	element elem.Native
	set     BlockSet
}

// sorted returns the blocks in the order of their keys, so that an unchanged set
// gives unchanged chunks.
func (s *blocksState) sorted() (keys []int64, blocks [][]byte) {
	all := s.set.Blocks()
	slices.SortFunc(all, func(a, b Block) int { return cmp.Compare(a.Key, b.Key) })
	keys, blocks = make([]int64, len(all)), make([][]byte, len(all))
	for i, b := range all {
		keys[i], blocks[i] = b.Key, b.Data
	}
	return keys, blocks
}

// resize returns the block of a key once it holds length elements. It keeps the
// present block if that has the length already.
func (s *blocksState) resize(key int64, present []byte, length int) ([]byte, error) {
	if len(present) == length*s.element.Size {
		return present, nil
	}
	block, err := s.set.Resize(key, length)
	if err == nil && len(block) != length*s.element.Size {
		err = fmt.Errorf("block %d has %d bytes after it was resized to %d elements of %d", key, len(block), length, s.element.Size)
	}
	return block, err
}

func (s *blocksState) contributions(v *Var) ([]contribution, error) {
	c, err := dataOf(v, s.element)
	if err != nil {
		return nil, err
	}
	keys, blocks := s.sorted()
	lengths := make([]int64, len(keys))
	for i, block := range blocks {
		if len(block)%c.size != 0 {
			return nil, fmt.Errorf("the %d bytes of block %d are not a whole number of elements of %d", len(block), keys[i], c.size)
		}
		lengths[i] = int64(len(block) / c.size)
	}
	c.blocks = blocks
	return []contribution{c, companionOf(v, layout.PartKeys, keys), companionOf(v, layout.PartLengths, lengths)}, nil
}

func (s *blocksState) load(_ *Var, stored *storedVar) (*load, error) {
	l, err := newLoad(s.element, stored)
	if err != nil {
		return nil, err
	}
	keys, blocks := s.sorted()
	for _, block := range blocks {
		l.backUpSize += len(block)
	}
	l.ids, l.backUp = keys, s.backUp
	l.block = func(i, length int) shuffle.Target {
		block, err := s.resize(keys[i], blocks[i], length)
		if err != nil {
			return l.discard(length, err)
		}
		blocks[i] = nil // so that the collector can free a block that was replaced
		return l.target(block)
	}
	return l, nil
}

// backUp notes the blocks' lengths as well as their contents, since a read changes both.
func (s *blocksState) backUp() (undo func() error, _ error) {
	revert := remember(s.set)
	_, old := s.sorted()
	contents := slices.Concat(old...)
	return func() error {
		revert()
		keys, blocks := s.sorted()
		if len(keys) != len(old) {
			return fmt.Errorf("it has %d keys where it had %d", len(keys), len(old))
		}
		for i, key := range keys {
			block, err := s.resize(key, blocks[i], len(old[i])/s.element.Size)
			if err != nil {
				return err
			}
			contents = contents[copy(block, contents):]
		}
		return nil
	}, nil
}

func hasKeys(kind layout.Kind) bool { return kind == layout.KindKeyed || kind == layout.KindBlocks }

// checkUnique returns an error if an id or key is saved twice, which would make
// the checkpoint useless. It is collective.
func checkUnique(t team.Team, all []contribution) error {
	var lists []shuffle.IDs
	for i := range all {
		if c := &all[i]; c.Part == layout.PartKeys {
			ids := shuffle.IDs{Name: c.Name, Noun: "id", IDs: c.numbers}
			if c.Kind == layout.KindBlocks {
				ids.Noun = "key"
			}
			lists = append(lists, ids)
		}
	}
	return shuffle.CheckUnique(t, lists)
}

// keyLists returns the stored keys of a Keyed or Blocks, and the list that has an
// entry for each key: the values of a Keyed, or the lengths of Blocks.
func (v *storedVar) keyLists() (keys, entries shuffle.List, err error) {
	keys, err = v.companion(layout.PartKeys)
	entries = v.list()
	if err == nil && v.Kind == layout.KindBlocks {
		entries, err = v.companion(layout.PartLengths)
	}
	if err == nil && keys.Len != entries.Len {
		err = errs.Corrupt("it has %d keys for %d entries", keys.Len, entries.Len)
	}
	if err != nil {
		err = team.Blame(0, fmt.Errorf("variable %q: %w", v.Name, err))
	}
	return keys, entries, err
}

// readKeyed reads a Keyed or Blocks that some rank asks for. The load is nil on
// ranks that do not. It is collective.
func readKeyed(r *shuffle.Reader, stored *storedVar, l *load, partial bool) error {
	keys, entries, err := stored.keyLists()
	if err != nil {
		return err
	}
	l = cmp.Or(l, &load{values: func() (none shuffle.Target) { return none }})
	ask := shuffle.Ask{IDs: l.ids, Partial: partial}
	if stored.Kind == layout.KindKeyed {
		return r.Keyed(keys, entries, ask, l.values())
	}
	return r.Blocks(keys, entries, stored.list(), ask, l.block)
}

// Keys returns an even part of the keys of a Blocks, and the number of elements
// in each block. For a Keyed it returns ids, and no lengths. It is collective,
// with the same name.
func (r *Reader) Keys(name string) (keys []int64, lengths []int, err error) {
	v, stored, array := Var{name: name}, r.stored[name], -1
	switch {
	case stored == nil:
		err = v.blame(r.errAbsent())
	case !hasKeys(stored.Kind):
		err = v.blame(fmt.Errorf("saved as %v, which has no keys", stored.Array))
	default:
		array = stored.data
	}
	err = r.enter(callKeys, err, int64(array))
	if err == nil {
		keys, lengths, err = r.readKeys(stored)
	}
	if err != nil {
		return nil, nil, r.leave(err)
	}
	return keys, lengths, nil
}

func (r *Reader) readKeys(stored *storedVar) (keys []int64, lengths []int, _ error) {
	keyList, lengthList, err := stored.keyLists()
	if err != nil {
		return nil, nil, err
	}
	lo, hi := team.Part(keyList.Len, r.team.Size(), r.team.Rank())
	keys = make([]int64, hi-lo)
	wants := []fetch.Want{keyList.Want(int64Bytes(keys), lo)}
	var storedLengths []int64
	if stored.Kind == layout.KindBlocks {
		storedLengths, lengths = make([]int64, hi-lo), make([]int, hi-lo)
		wants = append(wants, lengthList.Want(int64Bytes(storedLengths), lo))
	}
	if err := r.source.Read(wants, nil); err != nil {
		return nil, nil, err
	}
	for i, n := range storedLengths {
		lengths[i] = int(n)
	}
	_, err = shuffle.AddLengths(0, storedLengths, stored.list())
	return keys, lengths, team.Agree(r.team, err)
}
