package inspect

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/tier/home"
)

// Usage is the space that committed checkpoints take, manifests included.
type Usage struct {
	Path        string `json:"path"`
	Checkpoints int    `json:"checkpoints"`
	Files       int    `json:"files"`
	Bytes       int64  `json:"bytes"`
	// Uncounted are the directories that have no readable manifest.
	Uncounted []string `json:"uncounted"`
}

// Usage adds up the space from the manifests alone. A file that checkpoints share counts once.
func (t *Target) Usage() Usage {
	u := Usage{Path: t.Path, Uncounted: []string{}}
	// A checkpoint shares files only from its own last full save on, so those
	// of earlier generations can be forgotten.
	seen := map[format.File]bool{}
	type manifest struct {
		*format.Manifest
		bytes int
	}
	read := func(c Checkpoint) manifest {
		if c.State == directory.Committed {
			if m, data, err := directory.ReadManifest(c.FS, c.Dir); err == nil {
				return manifest{m, len(data)}
			}
		}
		return manifest{}
	}
	for c, m := range Survey(t.Checkpoints, read) {
		if m.Manifest == nil {
			if c.State != directory.Local && !c.gone() {
				u.Uncounted = append(u.Uncounted, c.Dir)
			}
			continue
		}
		if m.Oldest() == m.Sequence {
			clear(seen)
		}
		u.Checkpoints++
		u.Files++
		u.Bytes += int64(m.bytes)
		for _, f := range m.Files {
			if !seen[f] {
				seen[f] = true
				u.Files++
				u.Bytes += f.Size
			}
		}
	}
	return u
}

// Expired returns those of the target's checkpoints that its store does not
// need in order to keep the given number of good ones, oldest first.
func (t *Target) Expired(keep int) ([]Checkpoint, error) {
	if t.Single && t.Checkpoints[0].Sequence == 0 {
		return nil, fmt.Errorf("%s is not in a store, so nothing replaces it", t.Path)
	}
	reasons, err := t.Store.Judge(keep, nil)
	if err != nil {
		return nil, err
	}
	expired := slices.DeleteFunc(slices.Clone(t.Checkpoints), func(c Checkpoint) bool {
		return c.State != directory.Committed || !reasons[c.Sequence].Prunes()
	})
	if len(expired) == 0 {
		return nil, nil
	}
	return expired, checkSurvivors(t.Store, reasons)
}

// checkSurvivors returns an error if a checkpoint that is to be kept has lost a file but is
// not marked as damaged. Pruning would otherwise remove good checkpoints in its favour.
func checkSurvivors(store directory.Store, reasons map[int]tier.Reason) error {
	sequences, err := store.List()
	for _, sequence := range sequences {
		c := Checkpoint{Entry: directory.Entry{Sequence: sequence}, FS: home.Listed(store.FS, store.Dir), Dir: store.Path(sequence)}
		if reasons[sequence].Prunes() || errors.Is(c.mark(), errs.ErrCorrupt) {
			continue
		}
		if src, err := c.Open(); err == nil {
			if err := c.Explain(src.CheckFiles()); err != nil && !errors.Is(err, errPruned) {
				return fmt.Errorf("nothing was pruned, because a checkpoint to keep is not whole (ckpt verify marks it): %w", err)
			}
		}
	}
	return err
}

// Remove deletes committed checkpoints, and returns those that are out of the store.
func (t *Target) Remove(checkpoints []Checkpoint) (removed []Checkpoint, err error) {
	store, err := home.PrunerOf(t.Store)
	if err != nil {
		return nil, err
	}
	var sequences []int
	for _, c := range checkpoints {
		var retired bool
		if retired, err = store.Prune(c.Sequence); err != nil {
			break
		}
		if retired {
			removed, sequences = append(removed, c), append(sequences, c.Sequence)
		}
	}
	return removed, errors.Join(err, store.Erase(sequences))
}
