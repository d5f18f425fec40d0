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
	return Var{name: name, kind: layout.KindKeyed, ids: ids, memory: data}.typed(t)
}

// checkIDs returns an error unless a Keyed has one element for each id.
func (v *Var) checkIDs() error {
	n, err := countElements(v.memory, v.element.Size)
	if err == nil && n != len(v.ids) {
		err = fmt.Errorf("it has %d ids but %d values", len(v.ids), n)
	}
	return err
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
	return Var{name: name, kind: layout.KindBlocks, blocks: set}.typed(t)
}

// sortedBlocks returns the blocks in the order of their keys, so that an unchanged set
// gives unchanged chunks.
func (v *Var) sortedBlocks() (keys []int64, blocks [][]byte) {
	all := v.blocks.Blocks()
	slices.SortFunc(all, func(a, b Block) int { return cmp.Compare(a.Key, b.Key) })
	keys, blocks = make([]int64, len(all)), make([][]byte, len(all))
	for i, b := range all {
		keys[i], blocks[i] = b.Key, b.Data
	}
	return keys, blocks
}

// resizeBlock returns the block of a key once it holds length elements. It keeps the
// present block if that has the length already.
func (v *Var) resizeBlock(key int64, present []byte, length int) ([]byte, error) {
	if len(present) == length*v.element.Size {
		return present, nil
	}
	block, err := v.blocks.Resize(key, length)
	if err == nil && len(block) != length*v.element.Size {
		err = fmt.Errorf("block %d has %d bytes after it was resized to %d elements of %d", key, len(block), length, v.element.Size)
	}
	return block, err
}

// addBlocks makes the blocks of v the contribution, and returns their companions.
func (c *contribution) addBlocks(v *Var) ([]contribution, error) {
	keys, blocks := v.sortedBlocks()
	lengths := make([]int64, len(keys))
	for i, block := range blocks {
		if len(block)%c.size != 0 {
			return nil, fmt.Errorf("the %d bytes of block %d are not a whole number of elements of %d", len(block), keys[i], c.size)
		}
		lengths[i] = int64(len(block) / c.size)
	}
	c.blocks = blocks
	return []contribution{companionOf(v, layout.PartKeys, keys), companionOf(v, layout.PartLengths, lengths)}, nil
}

// block returns the place for the block of l.ids[i], which has length elements.
func (l *load) block(i, length int) shuffle.Target {
	block, err := l.v.resizeBlock(l.ids[i], l.blocks[i], length)
	if err != nil {
		return l.discard(length, err)
	}
	l.blocks[i] = nil // so that the collector can free a block that was replaced
	return l.target(block)
}

// backUpBlocks notes the blocks' lengths as well as their contents, since a read changes both.
func (v *Var) backUpBlocks() (undo func() error, _ error) {
	revert := remember(v.blocks)
	_, old := v.sortedBlocks()
	contents := slices.Concat(old...)
	return func() error {
		revert()
		keys, blocks := v.sortedBlocks()
		if len(keys) != len(old) {
			return fmt.Errorf("it has %d keys where it had %d", len(keys), len(old))
		}
		for i, key := range keys {
			block, err := v.resizeBlock(key, blocks[i], len(old[i])/v.element.Size)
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

// readKeyed reads each Keyed and Blocks that some rank asks for. Loads has those
// that the caller asks for, by array. It is collective.
func (r *Reader) readKeyed(shuffler *shuffle.Reader, loads map[int]*load, d demand) error {
	var keyed []shuffle.Keyed
	for i := range r.Manifest.Arrays {
		a := &r.Manifest.Arrays[i]
		if d.asked[i] == 0 || !hasKeys(a.Kind) {
			continue
		}
		stored, l := r.stored[a.Name], loads[i]
		keys, entries, err := stored.keyLists()
		if err != nil {
			return err
		}
		if l == nil {
			l = &load{region: region{memory: Host{}}} // It asks for no ids.
		}
		ask := shuffle.Ask{IDs: l.ids, Partial: d.partial[i] != 0}
		if a.Kind == layout.KindKeyed {
			keyed = append(keyed, shuffle.Keyed{Keys: keys, Values: entries, Ask: ask, Into: l.target(l.destination(l.region).Data)})
		} else if err := shuffler.Blocks(keys, entries, stored.list(), ask, l.block); err != nil {
			return err
		}
	}
	return shuffler.Keyed(keyed)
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
	lo, hi := team.Part(keyList.Len, r.Team.Size(), r.Team.Rank())
	keys = make([]int64, hi-lo)
	wants := []fetch.Want{keyList.Want(elem.Bytes(keys), lo)}
	if stored.Kind == layout.KindBlocks {
		lengths = make([]int, hi-lo)
		wants = append(wants, lengthList.Want(elem.Bytes(lengths), lo))
	}
	if err := r.Source.Read(wants, nil); err != nil {
		return nil, nil, err
	}
	_, err = shuffle.AddLengths(0, lengths, stored.list())
	return keys, lengths, team.Agree(r.Team, err)
}
