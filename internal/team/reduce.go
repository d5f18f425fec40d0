package team

// Count returns the number of ranks that pass true. It is collective.
func Count(t Team, yes bool) (int, error) {
	count := []int64{0}
	if yes {
		count[0] = 1
	}
	err := t.Allreduce(count, Sum)
	return int(count[0]), err
}

// All reports whether every rank passes true. It is collective.
func All(t Team, yes bool) (bool, error) {
	count, err := Count(t, yes)
	return count == t.Size(), err
}

// OnFirst runs work on rank 0 alone, and returns its error on every rank. It is collective.
func OnFirst(t Team, work func() error) error {
	_, err := Decide(t, func() (struct{}, error) { return struct{}{}, work() })
	return err
}
