package shuffle

import (
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/team"
)

// A Column is a stored list of rows. Room allocates the memory for those that the caller gets.
type Column struct {
	List
	Room func(rows int) Target
}

// An Owner chooses the rank of each row of a column.
type Owner struct {
	// Row has the size and the converter of the program's type, and no data.
	Row  Target
	Rank func(row unsafe.Pointer) int
}

// A deal is one rank's part in sending rows to their owners.
type deal struct {
	*Reader
	owner Owner
	lists []List
	size  int // of a stored row of all columns

	owed []int // the rows that it has yet to send to each rank
	err  error
}

// Deal sends the rows of equally long columns to the owner of the first. A rank
// gets its rows in stored order.
//
// It reads the first column twice: counting first lets each rank allocate once
// and put every row in its place, where a single pass would hold them twice.
func (r *Reader) Deal(columns []Column, owner Owner) error {
	d := deal{Reader: r, owner: owner, owed: make([]int, r.team.Size())}
	d.owner.Row.Data = elem.Bytes(make([]int64, ceilDiv(owner.Row.Size, 8)))
	for _, c := range columns {
		d.lists = append(d.lists, c.List)
	}
	d.size = rowSize(d.lists)
	next, total, err := d.count()
	if err != nil {
		return err
	}
	targets := make([]Target, len(columns))
	for i, c := range columns {
		targets[i] = c.Room(total)
	}
	err = d.scan(d.lists, d.batch(d.size), func(first, n int, rows [][]byte) error {
		d.arrangeRows(first, n, rows)
		return d.deliver(func(from int, message []byte) {
			n := len(message) / d.size
			for i, l := range d.lists {
				targets[i].put(next[from], message[:n*l.Size])
				message = message[n*l.Size:]
			}
			next[from] += n
		})
	})
	if err != nil {
		return err
	}
	return team.Agree(d.team, d.err)
}

// address sets d.to to the owners of n rows, and adds change to what is owed to
// each. After an error it leaves d.to empty.
func (d *deal) address(first, n int, rows []byte, change int) {
	row, stored := &d.owner.Row, d.lists[0]
	d.to = resize(d.to, n)
	for i := 0; i < n && d.err == nil; i++ {
		row.put(0, rows[i*stored.Size:][:stored.Size]) // a copy, which the owner cannot harm
		rank := d.owner.Rank(unsafe.Pointer(&row.Data[0]))
		if rank < 0 || rank >= len(d.owed) {
			d.err = errs.Mismatch("variable %q: the owner of row %d is %d, but the ranks are 0 to %d", stored.Name, first+i, rank, len(d.owed)-1)
			break
		}
		d.to[i] = int32(rank)
		d.owed[rank] += change
		if d.owed[rank] < 0 {
			d.err = errs.Mismatch("variable %q: the owner function gave a row two different ranks; it must depend on the row alone", stored.Name)
		}
	}
	if d.err != nil {
		d.to = d.to[:0]
	}
}

// count returns where the rows from each rank start among the caller's, and
// their total.
func (d *deal) count() (starts []int, total int, _ error) {
	err := d.scan(d.lists[:1], d.batch(d.size), func(first, n int, rows [][]byte) error {
		d.address(first, n, rows[0], 1)
		return nil
	})
	if err == nil {
		err = team.Agree(d.team, d.err)
	}
	if err != nil {
		return nil, 0, err
	}
	box := team.Outbox{}
	for rank, n := range d.owed {
		if n > 0 {
			box[rank] = elem.Bytes([]int64{int64(n)})
		}
	}
	starts = make([]int, d.team.Size())
	err = team.Deliver(d.team, box, func(from int, message []byte) { starts[from] = int(getInt(message)) })
	for rank, n := range starts {
		starts[rank], total = total, total+n
	}
	return starts, total, err
}

// arrangeRows addresses a batch. A message holds its rows column by column.
func (d *deal) arrangeRows(first, n int, rows [][]byte) {
	d.address(first, n, rows[0], -1)
	out := d.arrange(d.size)
	for c, l := range d.lists {
		for i, rank := range d.to {
			move(out.take(rank, l.Size), rows[c][i*l.Size:][:l.Size])
		}
	}
}
