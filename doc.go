// Package ckpt saves and restores the state of an MPI program.
//
// A program opens a [Store], describes its state as variables, and passes them
// to [Store.Save] and [Store.Restore]. Ranks stage their data in shared memory,
// and one leader per node writes it. A job can come back on any number of ranks.
//
//	store, err := ckpt.Open("run/checkpoints", ckpt.Options{})
//	...
//	step, err := store.Restore(ckpt.Array("u", u, shape, box))
//	if err != nil && !errors.Is(err, ckpt.ErrNoCheckpoint) {
//		return err
//	}
//	...
//	err = store.Save(step, ckpt.Array("u", u, shape, box))
//
// Open and the methods of a Store are collective unless they say otherwise: every
// rank calls them in the same order, from one goroutine at a time, and gets the
// same error. The functions that build a [Var] are local.
package ckpt
