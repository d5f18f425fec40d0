package ckpt

// Runs of fewer than smallRun bytes are joined, up to packSize. A chunk for each
// would swell the index and compress badly.
const (
	smallRun = 32 << 10
	packSize = 256 << 10
)

// packable returns how many leading runs make one box, and their bytes.
func packable(runs [][]byte) (n, bytes int) {
	for n < len(runs) && len(runs[n]) < smallRun && bytes+len(runs[n]) <= packSize {
		n, bytes = n+1, bytes+len(runs[n])
	}
	if n == 0 {
		return 1, len(runs[0])
	}
	return n, bytes
}

// A packer joins runs as they are staged, in one buffer for a whole save.
type packer struct {
	buffer []byte
	holds  *[]byte // the first of the runs that are in it
}

// loader returns the Load function of a source that consists of runs.
func (p *packer) loader(runs [][]byte) func() ([]byte, error) {
	return func() ([]byte, error) {
		if p.holds != &runs[0] {
			p.buffer, p.holds = p.buffer[:0], &runs[0]
			for _, run := range runs {
				p.buffer = append(p.buffer, run...)
			}
		}
		return p.buffer, nil
	}
}
