package nodelocal

import (
	"cmp"
	"slices"

	"github.com/klauspost/reedsolomon"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

const (
	maxWindow     = 1 << 20
	defaultMemory = 32 << 20
	sendBuffers   = 4
)

// A rebuild computes missing pieces, a window of each shard at a time. Encoding
// is the rebuild of parity that was never there.
type rebuild struct {
	team  team.Team
	jobs  []job
	home  func(piece) int    // the rank that holds a piece, or is to
	files map[piece]vfs.File // the caller's
	// err is the caller's first failure. It goes on with the rounds, so that no
	// rank waits for it, and what any rank computes afterwards is worthless.
	err error

	window  int64
	inputs  map[int][][]byte // for each of the caller's jobs, a window of each shard
	codes   map[[2]int]reedsolomon.Encoder
	buffers chan []byte
}

// run is collective, but each rank returns its own error.
func (r *rebuild) run(memory int64) error {
	var longest int64
	load, heaviest := map[int]int{}, 0
	for _, j := range r.jobs {
		target := j.shards[j.target]
		longest = max(longest, target.length)
		load[r.home(target.piece)] += j.data + 1
		heaviest = max(heaviest, load[r.home(target.piece)])
	}
	r.window = min(max(cmp.Or(memory, defaultMemory)/int64(heaviest+sendBuffers+1), vfs.PageSize), maxWindow, longest)
	r.prepare()
	for at := int64(0); at < longest; at += r.window {
		out := make(chan team.Message, sendBuffers)
		var readErr error
		go func() {
			defer close(out)
			readErr = r.send(at, out)
		}()
		if err := r.team.Exchange(out, func(_ int, message []byte) { r.receive(message) }); err != nil {
			return err
		}
		r.err = cmp.Or(r.err, readErr)
		for i, shards := range r.inputs {
			if r.err == nil {
				r.err = r.solve(&r.jobs[i], shards, at)
			}
		}
	}
	return r.err
}

func (r *rebuild) prepare() {
	r.inputs, r.codes, r.buffers = map[int][][]byte{}, map[[2]int]reedsolomon.Encoder{}, make(chan []byte, sendBuffers)
	for range sendBuffers {
		r.buffers <- nil
	}
	for i, j := range r.jobs {
		if r.home(j.shards[j.target].piece) == r.team.Rank() {
			r.inputs[i] = make([][]byte, len(j.shards))
			for _, n := range append([]int{j.target}, j.inputs...) {
				r.inputs[i][n] = make([]byte, r.window)
			}
		}
	}
}

// span returns how many bytes of a shard lie in the window at the given offset.
func (r *rebuild) span(s shard, at int64) int { return int(min(max(s.length-at, 0), r.window)) }

func (r *rebuild) send(at int64, out chan<- team.Message) error {
	for i, j := range r.jobs {
		target := j.shards[j.target]
		for _, n := range j.inputs {
			source := j.shards[n]
			if r.err != nil || r.span(target, at) == 0 || r.home(source.piece) != r.team.Rank() {
				continue
			}
			message := format.AppendInt(format.AppendInt((<-r.buffers)[:0], i), n)
			header, length := len(message), r.span(source, at)
			message = slices.Grow(message, length)[:header+length]
			m := team.Message{To: r.home(target.piece), Data: message, Sent: func() { r.buffers <- message }}
			if err := vfs.ReadFull(r.files[source.piece], message[header:], source.offset+at); err != nil {
				m.Release()
				return err
			}
			out <- m
		}
	}
	return nil
}

func (r *rebuild) receive(message []byte) {
	header := format.NewReader(message)
	window := r.inputs[header.Int()][header.Int()]
	clear(window[copy(window, header.Rest()):])
}

func (r *rebuild) solve(j *job, windows [][]byte, at int64) (err error) {
	target := j.shards[j.target]
	length := r.span(target, at)
	if length == 0 {
		return nil
	}
	shape := [2]int{j.data, len(j.shards) - j.data}
	if r.codes[shape] == nil {
		// With one parity shard, that matrix is plain XOR.
		r.codes[shape], err = reedsolomon.New(shape[0], shape[1], reedsolomon.WithFastOneParityMatrix(), reedsolomon.WithMaxGoroutines(1))
		if err != nil {
			return err
		}
	}
	shards, required := make([][]byte, len(windows)), make([]bool, len(windows))
	for _, n := range j.inputs {
		shards[n] = windows[n][:length]
	}
	shards[j.target], required[j.target] = windows[j.target][:0], true
	if j.target >= j.data {
		// Parity is computed from all the data, so any that is absent comes first.
		for n := range j.data {
			required[n] = shards[n] == nil
		}
	}
	if err := r.codes[shape].ReconstructSome(shards, required); err != nil {
		return err
	}
	return vfs.WriteFull(r.files[target.piece], shards[j.target], target.offset+at)
}
