package bench

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/mpi"
)

// A rankError is one rank's error, in the form in which it is sent to all ranks.
type rankError struct {
	text string
	kind error // ErrConfig, ErrWrongData or nil
}

func (e rankError) Error() string { return e.text }
func (e rankError) Unwrap() error { return e.kind }

// agree returns the error of the lowest rank that has one. It is collective.
func agree(comm *mpi.Comm, local error) error {
	kinds := []error{nil, ErrConfig, ErrWrongData}
	lowest := []int64{int64(comm.Size())}
	var message []byte
	if local != nil {
		lowest[0] = int64(comm.Rank())
		kind := max(0, slices.IndexFunc(kinds, func(k error) bool { return errors.Is(local, k) }))
		message = fmt.Appendf([]byte{byte(kind)}, "rank %d: %v", comm.Rank(), local)
	}
	if err := mpi.Allreduce(comm, lowest, mpi.Min); err != nil || lowest[0] == int64(comm.Size()) {
		return err
	}
	message, err := broadcast(comm, message, int(lowest[0]))
	if err != nil {
		return err
	}
	return rankError{text: string(message[1:]), kind: kinds[message[0]]}
}

// broadcast returns root's message on every rank. It is collective.
func broadcast(comm *mpi.Comm, message []byte, root int) ([]byte, error) {
	length := []int{len(message)}
	if err := mpi.Bcast(comm, length, root); err != nil {
		return nil, err
	}
	if comm.Rank() != root {
		message = make([]byte, length[0])
	}
	return message, mpi.Bcast(comm, message, root)
}
