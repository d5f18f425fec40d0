// Package home chooses between the kinds of home by a store's name: a URL is a bucket, and anything
// else a directory. Code that only reads a store needs no such choice, and uses directory.Store for both.
package home

import (
	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/bucket"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Tier is an open home.
type Tier interface {
	tier.Home
	// NewLedger returns the ledger that the home keeps for a faster tier.
	NewLedger() tier.Ledger
}

// Open opens the home that c names, which vfs.Clean has accepted. It is collective.
func Open(c directory.Config) (Tier, error) { return OpenWith(c, bucket.Dial) }

// OpenWith is Open for a caller that has its own way to reach a bucket.
func OpenWith(c directory.Config, dial bucket.Dialer) (Tier, error) {
	if vfs.IsURL(c.Dir) {
		return orNil(bucket.Open(c, dial))
	}
	return orNil(directory.Open(c))
}

func orNil(t Tier, err error) (Tier, error) {
	if err != nil {
		return nil, err
	}
	return t, nil
}

// NodeLayout returns the layout in which each leader writes a file or an object of its own to a store.
func NodeLayout(store string, dial bucket.Dialer) stage.Layout {
	if vfs.IsURL(store) {
		return bucket.Objects{Dial: dial}
	}
	return aggregate.NodeFiles{}
}

// Listed returns the file system that is cheapest for one look at the sizes of a checkpoint's files,
// given that of a path in its store.
func Listed(fsys vfs.FS, path string) vfs.FS {
	if vfs.IsURL(path) {
		return bucket.FS{Dial: bucket.Dial}.Listed()
	}
	return fsys
}

// A Pruner removes checkpoints without a lock or a lease.
type Pruner interface {
	// Prune takes a committed checkpoint out of the store, unless it is pinned.
	Prune(sequence int) (retired bool, _ error)
	// Erase frees the space of checkpoints that Prune has retired.
	Erase(sequences []int) error
}

// PrunerOf returns the Pruner of a store.
func PrunerOf(s directory.Store) (Pruner, error) {
	if vfs.IsURL(s.Dir) {
		return bucket.NewStore(s.FS, bucket.Dial, s.Dir)
	}
	return s, nil
}
