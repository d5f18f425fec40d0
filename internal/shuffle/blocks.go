package shuffle

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/team"
)

// Planning the read of one block takes about plannedCost bytes of memory. That is not
// worth it for many blocks that have fewer than smallBlock bytes.
const (
	smallBlock  = 64 << 10
	plannedCost = 1 << 10
)

// An extent is where a block lies in the data.
type extent struct{ first, length int }

// Blocks reads the block of each key asked for into the memory that room returns
// for its index and length. The keys and the lengths are equally many.
func (r *Reader) Blocks(keys, lengths, data List, ask Ask, room func(index, length int) Target) error {
	extents, err := r.locate(keys, lengths, data, ask)
	if err != nil {
		return err
	}
	targets, small := make([]Target, len(extents)), []int64{0}
	for i, e := range extents {
		targets[i] = room(i, e.length)
		if e.length > 0 && e.length*data.Size < smallBlock {
			small[0]++
		}
	}
	if err := r.team.Allreduce(small, team.Sum); err != nil {
		return err
	}
	if small[0] > int64(r.window/plannedCost) {
		return r.gather(data, extents, targets)
	}
	wants := make([]fetch.Want, 0, len(extents))
	for i, e := range extents {
		if e.length > 0 {
			wants = append(wants, targets[i].Want(data, e.first))
		}
	}
	return r.source.Read(wants, nil)
}

// locate returns the extent of each key asked for.
func (r *Reader) locate(keys, lengths, data List, ask Ask) ([]extent, error) {
	asked, err := allgather(r.team, int64(len(ask.IDs)))
	if err != nil {
		return nil, err
	}
	next, err := r.firstBlock(lengths, data)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	extents := make([]extent, len(ask.IDs))
	j := join{Reader: r, ask: ask, noun: "key", stored: keys, size: 16, into: Target{Data: elem.Bytes(extents), Size: 16}}
	var batch []extent
	return extents, j.run(asked, lengths, func(stored []byte) []byte {
		batch = resize(batch, len(stored)/8)
		for i, n := range viewAs[int64](stored) {
			batch[i] = extent{next, int(n)}
			next += int(n)
		}
		return elem.Bytes(batch)
	})
}

// firstBlock returns where the first block of the caller's part of the keys lies in the data.
func (r *Reader) firstBlock(lengths, data List) (first int, _ error) {
	var damage error
	sum := 0
	err := r.scan([]List{lengths}, r.window, func(_, _ int, rows [][]byte) error {
		if damage == nil {
			sum, damage = AddLengths(sum, viewAs[int64](rows[0]), data)
		}
		return nil
	})
	if err == nil {
		err = team.Agree(r.team, damage)
	}
	if err != nil {
		return 0, err
	}
	sums, err := allgather(r.team, int64(sum))
	if err != nil {
		return 0, err
	}
	if total, err := AddLengths(0, sums, data); err != nil || total != data.Len {
		return 0, team.Blame(0, errLengths(data))
	}
	return AddLengths(0, sums[:r.team.Rank()], data)
}

func errLengths(data List) error {
	return errs.Corrupt("variable %q: the lengths of its blocks do not add up to its %d elements", data.Name, data.Len)
}

// AddLengths adds stored lengths to sum, or returns an error if their blocks do
// not fit the data. It is local.
func AddLengths[T int | int64](sum int, lengths []T, data List) (int, error) {
	for _, n := range lengths {
		if n < 0 || n > T(data.Len-sum) {
			return 0, errLengths(data)
		}
		sum += int(n)
	}
	return sum, nil
}

// A piece is a part of a block that lies in one window and fits a batch.
type piece struct {
	turn, reader int32
	start, count int32 // within the window
	block        int
	offset       int // within the block
}

// A request asks the rank that reads a window for one piece of it.
type request struct{ piece, start, count, rank int32 }

// gather reads many small blocks. Each rank reads consecutive windows of the
// data, one in each turn, and answers the requests for their pieces.
func (r *Reader) gather(data List, extents []extent, targets []Target) error {
	// Counting at least 4 bytes for an element bounds the number of requests for a window.
	window := min(max(1, r.window/max(data.Size, 4)), ceilDiv(data.Len, r.team.Size()))
	turns := ceilDiv(ceilDiv(data.Len, window), r.team.Size())
	pieces := cut(extents, window, turns, max(1, r.limit/4/data.Size))
	var requests []request
	for turn := range turns {
		n := 0
		for n < len(pieces) && int(pieces[n].turn) == turn {
			n++
		}
		mine := pieces[:n]
		pieces = pieces[n:]
		var err error
		if requests, err = r.request(requests[:0], mine); err != nil {
			return err
		}
		err = r.answer(data, (r.team.Rank()*turns+turn)*window, requests, func(_ int, message []byte) {
			for len(message) > 0 {
				p := &mine[binary.LittleEndian.Uint32(message)]
				end := 4 + int(p.count)*data.Size
				targets[p.block].put(p.offset, message[4:end])
				message = message[end:]
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// cut divides blocks into pieces of at most limit elements, and sorts them by turn.
func cut(extents []extent, window, turns, limit int) []piece {
	pieces := make([]piece, 0, len(extents)+len(extents)/8)
	for block, e := range extents {
		for done := 0; done < e.length; {
			number, start := (e.first+done)/window, (e.first+done)%window
			count := min(e.length-done, window-start, limit)
			pieces = append(pieces, piece{int32(number % turns), int32(number / turns), int32(start), int32(count), block, done})
			done += count
		}
	}
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Compare(a.turn, b.turn) })
	return pieces
}

// request sends pieces to their readers, and appends those that arrive to dst.
func (r *Reader) request(dst []request, pieces []piece) ([]request, error) {
	next := 0
	err := r.rounds(func() bool {
		batch := pieces[next:min(next+r.batch(16), len(pieces))]
		r.to = resize(r.to, len(batch))
		for i, p := range batch {
			r.to[i] = p.reader
		}
		out := r.arrange(16)
		for i, p := range batch {
			copy(out.take(p.reader, 16), elem.Bytes([]request{{int32(next + i), p.start, p.count, int32(r.team.Rank())}}))
		}
		next += len(batch)
		return next < len(pieces)
	}, func(_ int, records []byte) { dst = append(dst, viewAs[request](records)...) })
	return dst, err
}

// answer reads what is requested of the window at first, and sends it out as a
// series of piece numbers, each followed by its elements.
func (r *Reader) answer(data List, first int, requests []request, receive func(from int, message []byte)) error {
	lo, hi := data.Len, 0
	for _, q := range requests {
		lo, hi = min(lo, first+int(q.start)), max(hi, first+int(q.start+q.count))
	}
	windows, err := r.read(min(lo, hi), hi, false, data)
	slices.SortFunc(requests, func(a, b request) int { return cmp.Compare(a.rank, b.rank) })
	for done := false; !done && err == nil; {
		box, out := team.Outbox{}, resize(r.data, r.limit/2+r.limit/4+data.Size+4)[:0]
		for ; len(requests) > 0 && len(out) < r.limit/2; requests = requests[1:] {
			q := requests[0]
			start := len(out) - len(box[int(q.rank)])
			out = binary.LittleEndian.AppendUint32(out, uint32(q.piece))
			out = append(out, windows[0][(first+int(q.start)-lo)*data.Size:][:int(q.count)*data.Size]...)
			box[int(q.rank)] = out[start:]
		}
		r.data = out
		if err = team.Deliver(r.team, box, receive); err == nil {
			done, err = team.All(r.team, len(requests) == 0)
		}
	}
	return err
}
