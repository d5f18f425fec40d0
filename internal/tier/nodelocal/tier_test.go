package nodelocal_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/testing/tiertest"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/tier/nodelocal"
)

func TestConformance(t *testing.T) {
	for scheme, dirs := range map[string][]string{"none": {simjob.Burst}, "partner": {simjob.Fast}, "xor": {simjob.Fast, simjob.Slow}, "rs:2": {simjob.Fast}} {
		t.Run(scheme, func(t *testing.T) {
			tiertest.Conform(t, func(env tiertest.Env) (tier.Tier, func() error, error) {
				g := env.Group
				home, err := directory.Open(directory.Config{Team: g.All(), FS: env.FS, Clock: env.Clock, Log: env.Log, Dir: env.Dir, ReadOnly: env.ReadOnly})
				if err != nil {
					return nil, nil, err
				}
				local, err := nodelocal.Open(nodelocal.Config{
					All: g.All(), Members: g.Members(), Leaders: g.Leaders(), Ledger: home.NewLedger(), FS: env.FS, Clock: env.Clock, Log: env.Log,
					Getenv: os.Getenv, Dirs: slices.Clone(dirs), Scheme: scheme, SetSize: 8, ReadOnly: env.ReadOnly,
				})
				return local, func() error { return errors.Join(local.Close(), home.Close()) }, err
			})
		})
	}
}

// tiered returns a job with a rank on each of so many nodes, which never flushes unless it is told to.
func tiered(nodes int, dirs, scheme string) simjob.Spec {
	return simjob.Spec{Hosts: simteam.Nodes(slices.Repeat([]int{1}, nodes)...), Options: setup.Options{LocalDir: dirs, Redundancy: scheme, FlushEvery: setup.Never}}
}

// saveAndDie leaves step 1 in the main directory, and step 2 only in the tier.
func saveAndDie(c *simjob.Cluster, spec simjob.Spec) {
	c.T.Helper()
	j := c.Open(spec)
	c.Must(errors.Join(j.Save(1), j.Flush(), j.Save(2), j.Wait()))
	if report := j.Ranks[0].Engine.LastSave(); report.Tier == "main" || j.Log() != "" {
		c.T.Fatalf("the save went to %s: %s", report.Tier, j.Log())
	}
	j.Kill()
}

// restoreAndDie returns what the job has logged.
func restoreAndDie(c *simjob.Cluster, spec simjob.Spec, want int) string {
	c.T.Helper()
	j := c.Open(spec)
	defer j.Kill()
	if got, err := j.Restore(); err != nil || got != want {
		c.T.Fatalf("%+v restored step %d, %v; want step %d\n%s", spec, got, err, want, j.Log())
	}
	return j.Log()
}

func wipe(c *simjob.Cluster, nodes int) {
	for node := range bits.Len(uint(nodes)) {
		if nodes>>node&1 != 0 {
			c.Disk.Wipe(fmt.Sprint("n", node+1))
		}
	}
}

func TestEveryLossThatASchemePromisesAndOneMore(t *testing.T) {
	for nodes, schemes := range map[int]map[string]int{
		3: {"none": 0, "partner": 1, "xor": 1, "rs:2": 2},
		4: {"partner": 1, "xor": 1, "rs:2": 2},
		5: {"partner": 1, "rs:3": 3},
		6: {"xor": 1, "rs:2": 2},
	} {
		for scheme, promised := range schemes {
			t.Run(fmt.Sprint(scheme, " on ", nodes), func(t *testing.T) {
				t.Parallel()
				saved, spec, all := simjob.NewCluster(t, 1), tiered(nodes, simjob.Fast, scheme), 1<<nodes-1
				spec.Hosts, spec.Cells = append(spec.Hosts, "n1", "n1", "n2"), 9000 // the pieces differ in size
				spec.Options.Buffer = 64 << 10                                      // and take several rounds
				saveAndDie(saved, spec)
				for lost := 1; lost < all; lost++ {
					count := bits.OnesCount(uint(lost))
					if count > promised+1 || nodes > 5 && lost%3 != 1 {
						continue
					}
					c := saved.With(saved.Disk.Clone())
					want, says := 2, "rebuilding"
					if count > promised && (scheme != "partner" || partnersAreLost(c, lost)) {
						want, says = 1, "has lost more than"
					}
					wipe(c, lost)
					if log := restoreAndDie(c, spec, want); !strings.Contains(log, says) {
						t.Fatalf("after losing %b the log lacks %q: %s", lost, says, log)
					}
					if count <= promised { // a second loss, of other nodes, shows that the redundancy is back
						wipe(c, (lost<<1|lost>>(nodes-1))&all)
						restoreAndDie(c, spec, 2)
					}
				}
			})
		}
	}
}

func partnersAreLost(c *simjob.Cluster, nodes int) bool {
	m, _, err := directory.Store{FS: c.Shell(), Dir: simjob.Dir}.Manifest(directory.Entry{Sequence: 2, State: directory.Local})
	c.Must(err)
	return slices.ContainsFunc(m.Local.Sets, func(set []int) bool {
		lost := 0
		for _, node := range set {
			lost += nodes >> node & 1
		}
		return lost > 1
	})
}

func TestDamagedPiecesAreRepaired(t *testing.T) {
	for _, damaged := range []map[string]string{{"n1": "*.dat"}, {"n2": "*.parity"}, {"n1": "*.dat", "n2": "*.parity"}, {"n3": "*.dat", "n4": "*.dat"}} {
		c, spec := simjob.NewCluster(t, 1), tiered(4, simjob.Fast, "rs:2")
		spec.Cells = 40_000
		saveAndDie(c, spec)
		read := func(host, pattern string) (string, []byte) {
			path := c.Disk.Shell(host).Glob("/fast/*/*", pattern)[0]
			data, err := c.Disk.Shell(host).ReadFile(path)
			c.Must(err)
			return path, data
		}
		// With equal data, two of every four shards are parity.
		_, data := read("n2", "*.dat")
		if _, parity := read("n2", "*.parity"); len(parity) < len(data)*95/100 || len(parity) > len(data)*105/100 {
			t.Fatalf("%d bytes of parity for %d of data", len(parity), len(data))
		}
		before := map[string][]byte{}
		for host, pattern := range damaged {
			path, data := read(host, pattern)
			before[host] = data
			c.Must(c.Disk.Shell(host).Flip(path, 5000))
		}
		restoreAndDie(c, spec, 2)
		for host, pattern := range damaged {
			if path, after := read(host, pattern); !bytes.Equal(before[host], after) {
				t.Errorf("of %v, %s was not repaired", damaged, path)
			}
		}
	}
}

func TestReadOnlyJobCannotRebuild(t *testing.T) {
	c, spec := simjob.NewCluster(t, 1), tiered(3, simjob.Fast, "xor")
	saveAndDie(c, spec)
	wipe(c, 0b010)
	if step, err := c.Peek(spec); err == nil || errors.Is(err, errs.ErrCorrupt) || !strings.Contains(err.Error(), "needs a rebuild") {
		t.Errorf("got step %d, %v", step, err)
	}
}

func TestFailureDomains(t *testing.T) {
	c := simjob.NewCluster(t, 1)
	for says, opts := range map[string]setup.Options{
		"sets of 5 nodes":         {LocalDir: simjob.Fast, Redundancy: "rs:4"},
		`3 of them in "b"`:        {LocalDir: simjob.Fast, Redundancy: "xor", Domains: "n1=a, n*=b"},
		"matches the host n2":     {LocalDir: simjob.Fast, Domains: "n1=a"},
		"$NO_DISK, which is not":  {LocalDir: "$NO_DISK/x"},
		"needs CKPT_LOCAL_DIR":    {Redundancy: "xor"},
		"share the directory /bu": {LocalDir: simjob.Burst, Redundancy: "xor"},
	} {
		j := c.Start(simjob.Spec{Hosts: simteam.Nodes(1, 1, 1, 1), Options: opts})
		if err := j.Open(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
		c.Must(j.Close())
	}
	spec := tiered(4, simjob.Fast, "xor")
	spec.Options.Domains = "N[12]=left, n[34]=right"
	saveAndDie(c, spec)
	wipe(c, 0b0011) // a whole rack
	restoreAndDie(c, spec, 2)
}

func TestPlacesThatAreNotOnePrivateDirectoryForEachNode(t *testing.T) {
	for _, tc := range []struct{ dirs, scheme, lost string }{
		{"/burst", "none", ""},
		// Nodes are dealt to sets in turn, so those that share a buffer would be partners.
		{"/fast/buffer", "partner", "/burst/0"},
		{"/fast/buffer", "xor", "/burst/1"},
		{"/slow:/burst", "xor", "/slow"},
		{"/burst:/slow", "none", "/burst"},
		{"/slow:/fast/half", "none", ""}, // one directory on half of the nodes
		{"/slow:/slow/.", "xor", ""},
	} {
		c, spec := simjob.NewCluster(t, 1), tiered(4, tc.dirs, tc.scheme)
		for node, host := range spec.Hosts {
			shell, buffer := c.Disk.Shell(host), fmt.Sprint("/burst/", node%2)
			c.Must(errors.Join(shell.MkdirAll(buffer), shell.Symlink(buffer, "/fast/buffer"), shell.Symlink([]string{"/slow", "/fast"}[node%2], "/fast/half")))
		}
		saveAndDie(c, spec)
		for _, host := range spec.Hosts {
			for _, root := range c.Disk.Shell(host).Glob(tc.lost, "ckpt-*") {
				c.Must(c.Disk.Shell(host).RemoveAll(root))
			}
		}
		restoreAndDie(c, spec, 2)
	}
}

func TestPlaceThatAWholeSetSharesTakesNoSave(t *testing.T) {
	c := simjob.NewCluster(t, 1)
	c.Disk.SetCapacity(simjob.Fast, 1)
	j := c.Open(tiered(4, "/fast:/burst", "xor"))
	c.Must(j.Save(1))
	if got := j.Ranks[0].Engine.LastSave().Tier; got != "main" {
		t.Errorf("the save went to %s", got)
	}
}
