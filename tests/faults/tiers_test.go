package faults

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// hosts names the nodes of a suite with disks, and the volume of each.
var hosts = []string{"n1", "n2", "n3"}

// hostEnv holds the name of a rank's node, so that one setting names each node's disk.
const hostEnv = "FAULTS_HOST"

// rebuilding restarts from the local tier alone, after the given loss.
func rebuilding(loss ...action) []action {
	return slices.Concat([]action{open, restore, save, shut, unflush}, loss, []action{open, restore, shut})
}

func tierSuites() []suite {
	node := variant{Mode: testkit.Mode{Layout: ckpt.LayoutNode, Compress: ckpt.CompressNone}}
	background, shared := node, node
	background.Background, background.Incremental = true, true
	shared.Background, shared.Layout = true, ckpt.LayoutShared
	threeSaves := []action{open, restore, save, save, save, shut}
	return []suite{{
		name: "tiers", cluster: mpitest.Cluster{Nodes: []int{1, 1, 1}, Hosts: hosts}, disks: true,
		scenarios: []scenario{
			{name: "xor-rebuild", variant: node, adjust: tiered("xor", ckpt.Never, "ssd"), script: rebuilding(wipe("n2"))},
			{name: "xor-flush", variant: node, adjust: tiered("xor", 1, "ssd"), script: threeSaves},
			{name: "xor-background", variant: background, adjust: tiered("xor", 2, "ssd"), script: threeSaves},
			{name: "partner", variant: node, adjust: tiered("partner", ckpt.Never, "ssd"), script: rebuilding(wipe("n1"))},
			{name: "two-tiers", variant: node, adjust: tiered("xor", ckpt.Never, "memory", "ssd"), script: slices.Insert(rebuilding(), 3, reboot)},
		},
	}, {
		name: "tiers-unthreaded", cluster: mpitest.Cluster{Nodes: []int{2, 1, 1}, Hosts: hosts, PlainInit: true}, disks: true,
		scenarios: []scenario{
			{name: "xor-unthreaded", variant: shared, adjust: tiered("xor", 1, "ssd"), script: slices.Insert(rebuilding(wipe("n1")), 2, save)},
		},
	}}
}

// delicateCases matches the faults and kills that no sample leaves out: the sync
// of a tier's own name, errors that hide a second node's pieces, and a rebuilt
// piece that has only just got its name.
var delicateCases = regexp.MustCompile(`^syncdir .*/n3/ssd$|^readdir .*/n3/ssd/[^/]*/[^/]*$|^close .*/n3/ssd/.*\.parity$|: rename n2/\S*\.new `)

func (t *trial) delicate(what string) bool {
	return t.name == "xor-rebuild" && delicateCases.MatchString(what)
}

// tiered keeps one checkpoint in each of the named directories of a node's disk.
func tiered(scheme string, flushEvery int, tiers ...string) func(*ckpt.Options, string) {
	return func(opts *ckpt.Options, disk string) {
		var dirs []string
		for _, name := range tiers {
			dirs = append(dirs, filepath.Join(disk, name))
		}
		opts.LocalDir, opts.Redundancy, opts.FlushEvery, opts.LocalKeep = strings.Join(dirs, ":"), scheme, flushEvery, 1
	}
}

// unflush leaves the store as a job does that dies before its flush.
func unflush(t *trial) error {
	t.promise.Flushed = 0
	t.lose(t.dir, "ckpt-*[0-9]")
	return nil
}

// wipe replaces a node by an empty one.
func wipe(host string) action {
	return func(t *trial) error {
		t.promise.Exposed = true
		t.lose(filepath.Join(t.Root, host), "*")
		return nil
	}
}

// reboot empties the first tier of every node.
func reboot(t *trial) error {
	for _, host := range hosts {
		t.lose(filepath.Join(t.Root, host), "memory")
	}
	t.pledge(t.promise.Steps...) // so that a likelyCrash falls here
	return nil
}

// lose removes what matches a pattern in dir: at once, durably and beneath any fault.
func (t *trial) lose(dir, pattern string) {
	t.pledge(t.promise.Steps...)
	testkit.Once(t.Rank, func() {
		for _, path := range testkit.Glob(dir, pattern) {
			t.must(os.RemoveAll(path))
		}
		t.must(faultfs.Wrap(vfs.OS{}, t.journal.Hook).SyncDir(dir))
	})
}

// inspectTiers is inspect for nodes with disks, any one of which may be lost too.
// A sample takes the nodes in turn, as does any sweep while no checkpoint is only local.
func (t *trial) inspectTiers() error {
	onlyLocal, err := team.Decide(t.ranks, func() (bool, error) {
		return slices.ContainsFunc(testkit.Glob(t.dir, "*.local"), func(record string) bool {
			return len(testkit.Glob(strings.TrimSuffix(record, ".local"))) == 0
		}), nil
	})
	t.must(err)
	losses := hosts
	if t.turn++; t.promise.Exposed {
		losses = []string{"no further node"}
	} else if !t.thorough || !onlyLocal {
		losses = hosts[t.turn%len(hosts):][:1]
	}
	for _, host := range losses {
		if err := t.restartWithout(host); err != nil {
			return fmt.Errorf("with %s lost: %w", host, err)
		}
	}
	return nil
}

// restartWithout restarts from a copy of the volumes, since a rebuild changes them.
func (t *trial) restartWithout(lost string) error {
	root := filepath.Join(t.Root, "copy")
	dir, opts := storeIn(root), t.optionsIn(root)
	_, err := team.Decide(t.ranks, func() (bool, error) {
		t.must(os.RemoveAll(root))
		t.must(t.journal.Hold(func() (err error) { // a flush may be running
			for _, volume := range append([]string{sharedVolume}, hosts...) {
				if volume != lost {
					err = cmp.Or(err, os.CopyFS(filepath.Join(root, volume), os.DirFS(filepath.Join(t.Root, volume))))
				}
			}
			return err
		}))
		return true, errors.Join(whole(dir, 0), flushed(dir, t.promise.Flushed), owned(root))
	})
	if err != nil {
		return err
	}
	store, err := ckpt.Open(dir, opts)
	if err != nil {
		return err
	}
	step, err := t.state.restore(store)
	return team.Agree(t.ranks, cmp.Or(err, t.promise.check(step), store.Close()))
}

// flushed returns an error unless the main directory holds a step, or a later one.
func flushed(dir string, step int) error {
	newest := 0
	for _, path := range testkit.Glob(dir, "ckpt-*[0-9]") {
		if m, _, err := directory.ReadManifest(vfs.OS{}, path); err == nil {
			newest = max(newest, m.Step)
		}
	}
	if newest < step {
		return fmt.Errorf("%w: step %d was flushed, but the main directory has step %d", errInexact, step, newest)
	}
	return nil
}

// localDirs returns the directories of local checkpoints in all tiers of all nodes.
func localDirs(root string) []string { return testkit.Glob(root, "n[0-9]", "*", "ckpt-*", "*") }

// owned returns an error if a node holds pieces that no job will ever find or clear.
func owned(root string) error {
	id, err := directory.Store{FS: vfs.OS{}, Dir: storeIn(root)}.Identity()
	for _, dir := range localDirs(root) {
		if !strings.HasSuffix(filepath.Dir(dir), "-"+id) {
			return fmt.Errorf("%s is orphaned: the store's identity is %q", dir, id)
		}
	}
	return err
}

// tidyNodes returns an error if the nodes hold anything but the pieces of the
// checkpoints that opts keep.
func tidyNodes(root string, opts ckpt.Options) error {
	records := testkit.Glob(storeIn(root), "*.local")
	if spare := strings.Count(opts.LocalDir, ":"); len(records) > opts.LocalKeep+spare {
		return fmt.Errorf("too many local checkpoints are left: %v", records)
	}
	for _, dir := range localDirs(root) {
		number, _, _ := strings.Cut(filepath.Base(dir), "-")
		sequence, _ := strconv.Atoi(number)
		store := directory.Store{FS: vfs.OS{}, Dir: storeIn(root)}
		m, _, err := store.Manifest(directory.Entry{Sequence: sequence, State: directory.Local})
		if err != nil || !strings.HasSuffix(dir, fmt.Sprintf("-%x", format.Checksum([]byte(m.Attempt)))) || len(testkit.Glob(dir, "*.new")) > 0 {
			return fmt.Errorf("debris is left: %s with %v, beside %v", dir, testkit.Glob(dir, "*"), records)
		}
	}
	return owned(root)
}
