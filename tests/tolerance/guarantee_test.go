package tolerance

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

// These must come back bit for bit: NaNs with payloads, quiet or not, infinities, zeros and fill values.
var (
	special64 = []float64{
		math.Float64frombits(0x7ff8_0000_dead_beef), math.Float64frombits(0xfff0_0000_0000_0001), math.Inf(1), math.Inf(-1),
		0, math.Copysign(0, -1), 1e20, -1e34, 9.969209968386869e36, math.MaxFloat64,
	}
	special32 = []float32{
		math.Float32frombits(0x7fc0_beef), math.Float32frombits(0xff80_0001), float32(math.Inf(1)), float32(math.Inf(-1)),
		0, math.Float32frombits(1 << 31), 1e20, -1e34, 9.96921e36, math.MaxFloat32,
	}
)

// rugged returns a wave from -4 to 4 with special numbers in it. Its ends lie on different ranks.
func rugged[F float32 | float64](special []F) (all []F) {
	for i, x := range wave(24) {
		all = append(all, F(x))
		if i%37 < 2 {
			all[i] = special[i/37%len(special)]
		}
	}
	all[5], all[6], all[len(all)-5] = -4, 1e-40, 4
	return all
}

// A particle has padding after Alive and after Cell.
type particle struct {
	Alive bool
	X     [2]float64
	ID    int64
	Mass  float32
	Cell  uint16
	Phase complex64
}

func TestEveryTypeAndKind(t *testing.T) {
	doubles, singles := rugged(special64), rugged(special32)
	n := len(doubles)
	narrow, wide, particles := make([]complex64, n), make([]complex128, n), make([]particle, n)
	for i := range n {
		narrow[i], wide[i] = complex(singles[i], singles[(i+1)%n]), complex(doubles[i], doubles[(i+1)%n])
		// The id has the bits of a number that would be rounded.
		particles[i] = particle{i%2 == 0, [2]float64{doubles[i], doubles[n-1-i]}, int64(math.Float64bits(doubles[i])), singles[i], uint16(i), narrow[i]}
	}
	testKinds(t, singles)
	testKinds(t, doubles)
	testKinds(t, narrow)
	testKinds(t, wide)
	testKinds(t, particles)
}

// testKinds passes cells whose range is 8 through jobs with different ranks and layouts, each of which
// saves what it has restored. Only the first save may change them, and alike for all kinds.
func testKinds[T any](t *testing.T, cells []T) {
	const share, bound = 1e-3, 8e-3
	var first []T
	for _, kind := range kinds {
		t.Run(reflect.TypeFor[T]().Name()+"/"+kind, func(t *testing.T) {
			c := simjob.NewCluster(t, 1)
			j := c.Open(simjob.Spec{})
			save(j, 1, kind, cells, relative(share))
			for i, spec := range []simjob.Spec{
				{Hosts: simteam.Nodes(1), Options: setup.Options{Compress: setup.CompressNone}},
				{Hosts: simteam.Nodes(2, 3), Options: setup.Options{Layout: setup.LayoutShared}, Serial: true},
				{Hosts: simteam.Nodes(1, 1)},
			} {
				c.Must(j.Close())
				j = c.Open(spec)
				got, recorded := restore[T](j, kind, len(cells))
				if first == nil {
					c.Must(checkRounded(got, cells, bound))
					first = got
				}
				if recorded != bound || !same(got, first) {
					t.Fatalf("restart %d has the bound %v, and the same bits is %t", i+1, recorded, same(got, first))
				}
				save(j, 2+i, kind, got, absolute(bound))
			}
		})
	}
}

func TestBoundsOfEverySize(t *testing.T) {
	j := simjob.NewCluster(t, 1).Open(simjob.Spec{})
	for step, bound := range []float64{7, 0.3, 1e-5, 3e-7} {
		cells := rugged(special32)
		save(j, step, "halo", cells, absolute(bound))
		got, _ := restore[float32](j, "halo", len(cells))
		j.Must(checkRounded(got, cells, bound))
		save(j, step, "halo", got, absolute(bound))
		if again, _ := restore[float32](j, "halo", len(cells)); !same(again, got) {
			t.Errorf("a second save within %v changes the numbers", bound)
		}
	}
}

func TestWhatStaysExact(t *testing.T) {
	flat, whole := slices.Repeat([]float64{math.Pi}, 6*width), make([]float64, 6*width)
	for i := range whole {
		whole[i] = float64(i * i)
	}
	masked := slices.Clone(flat)
	copy(masked[width:], slices.DeleteFunc(slices.Clone(special64), func(x float64) bool { return x == 0 }))
	for name, test := range map[string]struct {
		cells []float64
		tol   *quantize.Tolerance
	}{
		"no tolerance":          {wave(6), nil},
		"no range":              {flat, absolute(0.5)},
		"no range, relative":    {flat, relative(0.5)},
		"no range under a mask": {masked, absolute(0.5)},
		"only special numbers":  {slices.Repeat(special64, 30), relative(0.5)},
		"whole numbers":         {whole, absolute(0.3)},
		"below the precision":   {wave(6), absolute(1e-30)},
		"the smallest bound":    {wave(6), absolute(math.SmallestNonzeroFloat64)},
		"no cells":              {nil, relative(0.5)},
	} {
		j := simjob.NewCluster(t, 1).Open(simjob.Spec{Options: setup.Options{Compress: setup.CompressZstd}})
		save(j, 1, "rows", test.cells, test.tol)
		if got, _ := restore[float64](j, "rows", len(test.cells)); !same(got, test.cells) {
			t.Errorf("%s: the numbers have changed", name)
		}
	}
}

func TestRangeOfRanksThatHaveNone(t *testing.T) {
	cells := slices.Repeat([]float64{0.3}, 3*width)
	for i := range width {
		cells[width+i], cells[2*width+i] = math.NaN(), 2.3
	}
	j := simjob.NewCluster(t, 1).Open(simjob.Spec{})
	save(j, 1, "rows", cells, relative(0.25))
	got, bound := restore[float64](j, "rows", len(cells))
	if math.Abs(bound-0.5) > 1e-15 {
		t.Errorf("the bound is %v", bound)
	}
	j.Must(checkRounded(got, cells, bound))
}

func TestRestoreLogsTheBound(t *testing.T) {
	j := simjob.NewCluster(t, 1).Open(simjob.Spec{})
	save(j, 1, "keyed", wave(6), nil)
	restore[float64](j, "keyed", 6*width)
	save(j, 2, "keyed", wave(6), absolute(0.01))
	restore[float64](j, "keyed", 6*width)
	if log := j.Log(); strings.Count(log, "\n") != 1 || !strings.Contains(log, "step=2 variable=u tolerance=0.01") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestTagsAndNeighbours(t *testing.T) {
	type state struct {
		Absolute []float64 `ckpt:"a,rows,tolerance=1e-2"`
		Exact    []float64 `ckpt:"b,rows"`
		Relative []float64 `ckpt:"c,rows,follow=Exact, relative_tolerance = 0.125"`
	}
	cells, got := rugged(special64), state{}
	j := simjob.NewCluster(t, 1).Open(simjob.Spec{Hosts: simteam.Nodes(1)})
	j.Must(j.Do(func(r *simjob.Rank) error {
		if err := r.Engine.Save(1, govar.Struct(&state{cells, cells, cells})); err != nil {
			return err
		}
		_, err := r.Engine.Restore(func(c *vars.Reader) error { return c.Read(govar.Struct(&got)) })
		return err
	}))
	j.Must(errors.Join(checkRounded(got.Absolute, cells, 0.01), checkRounded(got.Exact, cells, 0), checkRounded(got.Relative, cells, 1)))
}

func TestRefusals(t *testing.T) {
	c, cells := simjob.NewCluster(t, 1), wave(6)
	j := c.Open(simjob.Spec{})
	save(j, 1, "rows", cells, nil)
	// Rank 1 passes the odd variable, and the others the usual one.
	refuses := func(want string, usual, odd vars.Var) {
		t.Helper()
		err := j.Do(func(r *simjob.Rank) error {
			if r.ID == 1 {
				return r.Engine.Save(2, []vars.Var{odd})
			}
			return r.Engine.Save(2, []vars.Var{usual})
		})
		if !errors.Is(err, errs.ErrMismatch) || !strings.Contains(err.Error(), want) || c.Listing() != "1" {
			t.Errorf("got %v, want %q; the store has %s", err, want, c.Listing())
		}
	}
	rows, tol := govar.Rows("u", &cells), *absolute(0.5)
	good := rows.Tolerance(tol)
	for _, bad := range []float64{0, -1, math.NaN(), math.Inf(1)} {
		refuses("positive and finite", good, rows.Tolerance(*absolute(bad)))
		refuses("positive and finite", good, rows.Tolerance(*relative(bad)))
	}
	refuses("a tolerance of 0.5000000000000001 here but a tolerance of 0.5", good, rows.Tolerance(*absolute(math.Nextafter(0.5, 1))))
	refuses("a relative tolerance of 0.5 here", good, rows.Tolerance(*relative(0.5)))
	refuses("no tolerance here", good, rows)
	refuses("Float32", good, good.Float32())
	refuses("no floating-point numbers", good, govar.Rows("u", &[]int64{1}).Tolerance(tol))
	refuses("can have a tolerance", good, govar.Value("u", new(0.1)).Tolerance(tol))
	refuses("can have a tolerance", good, govar.Local("u", new(0.1)).Tolerance(tol))

	// The two ranks that disagree about u are compared with one that does not pass it.
	err := j.Do(func(r *simjob.Rank) error {
		if r.ID == 0 {
			return r.Engine.Save(2, []vars.Var{govar.Array("v", cells, []int{len(cells)}, layout.Whole([]int{len(cells)}))})
		}
		return r.Engine.Save(2, []vars.Var{partOf("halo", cells, 2, r.ID-1).vars[0].Tolerance(*absolute(float64(r.ID)))})
	})
	if !errors.Is(err, errs.ErrMismatch) || !strings.Contains(err.Error(), "a tolerance of 2") {
		t.Errorf("got %v", err)
	}
	if got, _ := restore[float64](j, "rows", len(cells)); !same(got, cells) {
		t.Error("the older checkpoint has changed")
	}
}
