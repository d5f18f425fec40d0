package ckpt

import (
	"maps"
	"time"

	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

// A Checkpoint is what [Store.RestoreFunc] offers. It is valid until the function
// that received it returns.
type Checkpoint struct{ r *vars.Reader }

// Step returns the step that was saved. It is local.
func (c *Checkpoint) Step() int { return c.r.Manifest.Step }

// Ranks returns the number of ranks that saved the checkpoint. It is local.
func (c *Checkpoint) Ranks() int { return c.r.Manifest.Ranks }

// Time returns when the checkpoint was saved. It is local.
func (c *Checkpoint) Time() time.Time { return c.r.Manifest.Time }

// Version returns the [Options.Version] of the program that saved. It is local.
func (c *Checkpoint) Version() int { return c.r.Manifest.ProgramVersion }

// Attrs returns a copy of the [Options.Attrs] of the program that saved. It is local.
func (c *Checkpoint) Attrs() map[string]string { return maps.Clone(c.r.Manifest.Attrs) }

// Vars describes the variables, in the order of their names. The shape of all but
// an [Array] is the count of its elements over all ranks. It is local.
func (c *Checkpoint) Vars() []layout.Array { return c.r.Vars() }

// Var describes one variable, and reports whether the checkpoint has it. It is local.
func (c *Checkpoint) Var(name string) (layout.Array, bool) { return c.r.Var(name) }

// Read loads vars from the checkpoint. It may be called several times, and after
// [ErrMismatch] too. It is collective; ranks may pass different variables, except
// for [RowsBy] and columns that [Var.Follow].
func (c *Checkpoint) Read(vars ...Var) error { return c.r.Read(unwrap(vars)) }

// Keys returns the caller's part of the keys of a [Blocks], and the number of
// elements in each block. For a [Keyed] it returns ids, and no lengths. The
// parts are even, and together list each key once. It is collective, with the
// same name.
func (c *Checkpoint) Keys(name string) (keys []int64, lengths []int, err error) {
	return c.r.Keys(name)
}

// Files brings back what [Store.SaveFiles] saved on the given old ranks. If
// oldRanks is nil, that is the caller's own rank or, on another number of ranks,
// an even part of them, which may be none. The files stay until the next save or
// Close, unless the checkpoint is rejected. It is collective; ranks may pass
// different old ranks.
func (c *Checkpoint) Files(oldRanks ...int) (*Files, error) {
	f, err := c.r.Files(oldRanks)
	if err != nil {
		return nil, err
	}
	return &Files{f}, nil
}
