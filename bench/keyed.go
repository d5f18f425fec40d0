package bench

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"unsafe"

	"github.com/ckpt-go/ckpt"
)

func init() { workloads["keyed"] = newKeyed }

// keyed is one rank's part of several float64 variables on the same sparse ids.
type keyed struct {
	total int // ids over all ranks
	count int // of variables
	ids   []int64
	data  []float64 // the values of each variable in turn
}

func newKeyed(c Config, parts, part int, _ bool) (state, error) {
	return savedKeyed(int(c.Size/8/int64(c.Vars))*parts, c.Vars, parts, part), nil
}

// savedKeyed returns one rank's part of the ids, in scrambled order, with random values.
func savedKeyed(total, count, parts, part int) *keyed {
	lo, hi := total*part/parts, total*(part+1)/parts
	k := &keyed{total: total, count: count, ids: make([]int64, hi-lo), data: make([]float64, count*(hi-lo))}
	for i := range k.ids {
		k.ids[i] = int64(mix(uint64(lo + i)))
	}
	for i := range k.data {
		k.data[i] = 1 + float64(mix(uint64(lo*count+i)*golden)>>11)/(1<<53)
	}
	return k
}

func (k *keyed) vars() []ckpt.Var {
	vars, n := make([]ckpt.Var, k.count), len(k.ids)
	for v := range vars {
		vars[v] = ckpt.Keyed("v"+strconv.Itoa(v), k.ids, k.data[v*n:][:n])
	}
	return vars
}

func (k *keyed) memory() []byte { return memoryOf(k.data) }

func memoryOf(data []float64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), 8*len(data))
}

func (k *keyed) change() {
	for values := range slices.Chunk(k.data, len(k.ids)) {
		changeSome(values)
	}
}

// changeSome scales a run of the values. The run starts at an odd place, so that it does not line
// up with chunks.
func changeSome(values []float64) {
	run := values[len(values)*3/10:][:int(math.Ceil(float64(len(values))*changedFraction))]
	for i := range run {
		run[i] *= 1.001
	}
}

func (k *keyed) erase() { clear(k.data) }

func (k *keyed) digest() int64 {
	var sum uint64
	for v := range k.count {
		for i, x := range k.data[v*len(k.ids):][:len(k.ids)] {
			sum += mix(math.Float64bits(x) ^ (uint64(k.ids[i]) + uint64(v)*golden))
		}
	}
	return int64(sum)
}

// reshaped assigns the ids to the readers round-robin, and shuffles each reader's ids.
func (k *keyed) reshaped(parts, part int) state {
	ids := make([]int64, 0, k.total/parts+1)
	for i := part; i < k.total; i += parts {
		ids = append(ids, int64(mix(uint64(i))))
	}
	rand.New(rand.NewPCG(1, uint64(part))).Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return &keyed{total: k.total, count: k.count, ids: ids, data: make([]float64, k.count*len(ids))}
}
