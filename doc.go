// Package ckpt saves and restores the state of an MPI program.
//
// A program opens a [Store], which is a directory of checkpoints. It describes
// its state as a list of variables, and passes that list to [Store.Save] and
// [Store.Restore]. A job can restart on a different number of ranks.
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
// During a save, each rank copies its data into shared memory, and one rank on
// each node, the leader, writes it to the file system. Every byte has a
// checksum, and a checkpoint is either complete or absent.
//
// # Variables
//
// Choose a variable's constructor by how its data is divided among the ranks:
//
//   - [Array] is a block of a global array, such as a structured grid.
//   - [Rows] and [RowsBy] are lists of varying length, such as particles.
//   - [Keyed] is one value for each global id, such as the nodes of a mesh.
//   - [Blocks] is one slice for each key, such as the patches of an adaptive mesh.
//   - [Value] is a Go value that is the same on all ranks, such as the time.
//   - [Local] is a Go value that differs from rank to rank.
//   - [Graph] is all that a rank can reach from one pointer.
//   - [Struct] returns one of these for each field of a struct.
//   - [Appended] is a log or time series, which a restore brings back to its length at the save.
//
// # Collective and local calls
//
// [Open] and the methods of a Store are collective unless they say otherwise:
// every rank calls them in the same order, from one goroutine at a time, and
// every rank gets the same error. The functions that build a [Var] are local,
// which means that they involve no other rank.
//
// A process that has not started MPI, and was not started by mpirun, counts as a
// job of one rank. The examples run that way. The repository's docs/tutorial.md
// builds a whole MPI program.
package ckpt
