package bench

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

var runTiers = mpitest.Define("tiers", func(r *mpitest.Rank, dir string) {
	local := os.Getenv(mpitest.DiskEnv)
	c := Config{
		Dir: dir, Workload: fieldWorkload, Size: 1 << 20, Vars: 1, Rounds: 1, Skip: []string{stepRestart, stepReshape, stepMemory},
		Tiers: []string{"$" + mpitest.DiskEnv}, Schemes: []string{"none", "partner", "xor", "rs:2", "rs:4"},
		Contenders: []string{"node", "tier1-none", "tier1-partner-async", "tier1-xor", "tier1-xor-async", "tier1-rs:2", "tier1-rs:4"},
	}
	report, err := Run(context.Background(), r.World, c, io.Discard)
	r.Check(err)
	want := map[string]float64{"tier1-none": 1, "tier1-partner-async": 2, "tier1-xor": 4. / 3, "tier1-xor-async": 4. / 3, "tier1-rs:2": 2}
	if len(report.Results) != 1+len(want) {
		r.Fatalf("four nodes cannot run rs:4, and can run the rest:\n%v", report)
	}
	for _, res := range report.Results[1:] {
		m, theory := res.Median, want[res.Contender]*float64(report.Bytes)
		if math.Abs(m[theoryBytes]-theory) > 1 || m[localBytes] < theory || m[localBytes] > 1.05*theory {
			r.Errorf("%s takes %v bytes and %v in theory, want %v", res.Contender, m[localBytes], m[theoryBytes], theory)
		}
		if min(m[stallSeconds], m[durableSeconds], m[flushSeconds]) <= 0 {
			r.Errorf("%s lacks a time: %v", res.Contender, m)
		}
	}
	if text := report.String(); !strings.Contains(text, "local tier") || !strings.Contains(text, "33.3%") {
		r.Errorf("no table of tiers in:\n%s", text)
	}
	r.Check(r.World.Barrier())
	if left, err := os.ReadDir(local); err != nil || len(left) > 0 {
		r.Errorf("left in the tier: %v, %v", left, err)
	}
})

func TestTiersMatchTheory(t *testing.T) {
	mpitest.Large(t)
	runTiers.Run(t, mpitest.Cluster{Nodes: []int{1, 1, 1, 1}, Disks: t.TempDir()}, t.TempDir())
}

func TestBadScheme(t *testing.T) {
	c := Config{Dir: ".", Workload: fieldWorkload, Size: 4096, Vars: 1, Rounds: 1, Tiers: []string{"/x"}, Schemes: []string{"raid5"}}
	if err := c.Validate(4); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), "rs:K") {
		t.Errorf("got %v", err)
	}
}
