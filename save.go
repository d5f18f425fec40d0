package ckpt

// Save writes a checkpoint of vars, and returns once it is committed and would
// survive a power cut. After an error the older checkpoints stand, and the new
// one is absent or, if the fault came during the commit itself, whole.
//
// It first finishes a background save. If that has failed, Save returns its
// error and saves nothing. It is collective, with the same step on all ranks.
func (s *Store) Save(step int, vars ...Var) error { return s.engine().Save(step, unwrap(vars)) }

// SaveAsync is like [Store.Save], but returns once the caller may change its
// data. The writing goes on in the background, and the next collective call
// reports its failure.
//
// With MPI_THREAD_MULTIPLE the checkpoint commits by itself. Below that level no
// background goroutine calls MPI, and the next collective call commits it.
func (s *Store) SaveAsync(step int, vars ...Var) error {
	return s.engine().SaveAsync(step, unwrap(vars))
}

// Wait finishes a background save and the deletion of old checkpoints. It
// returns nil once that save is committed, or else its error. It does not wait
// for the flush of a local tier; [Store.Flush] does. It is collective.
func (s *Store) Wait() error { return s.engine().Wait() }

// Flush is [Store.Wait], and then brings the newest checkpoint from the local
// tier to the main directory, if it is not there yet. It is collective.
func (s *Store) Flush() error { return s.engine().Flush() }
