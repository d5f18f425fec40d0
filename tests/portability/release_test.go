package portability

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
)

const firstRelease = "49cfa32"

// releases are shells in a copy of the first release and in this checkout.
type releases struct{ first, now shell }

func TestFirstRelease(t *testing.T) {
	mpitest.Large(t)
	now, first := checkout(t), t.TempDir()
	archive := filepath.Join(t.TempDir(), "first.tar")
	if out, err := now.try("git", "archive", "-o", archive, firstRelease); err != nil {
		t.Skipf("needs commit %s in the git history: %s", firstRelease, out)
	}
	now.run("tar", "-xf", archive, "-C", first)
	for name, test := range map[string]func(*testing.T, releases){
		"examples": testOldExamples, "stores": testStoresPassBothWays, "campaign": testCampaignGoesBack, "commands": testOldCommandLines,
	} {
		t.Run(name, func(t *testing.T) { test(t, releases{shell{t: t, dir: first}, shell{t: t, dir: now.dir}}) })
	}
}

// buildSources builds the program in dir, which may lie in another module, against the shell's.
func (s shell) buildSources(dir string) string {
	s.t.Helper()
	program, _ := s.build(slices.DeleteFunc(testkit.Glob(dir, "*.go"), func(name string) bool { return strings.HasSuffix(name, "_test.go") })...)
	return program
}

// solve runs an example up to a step, and returns its first and last lines.
func solve(t *testing.T, c mpitest.Cluster, program, dir string, steps int, flags ...string) (first, last string) {
	t.Helper()
	flags = append(flags, "-n", "12", "-every", "10", "-dir", dir, "-steps", fmt.Sprint(steps))
	lines := linesOf(mpitest.Command(t, c, program, flags...).Run())
	return lines[0], lines[len(lines)-1]
}

func linesOf(r mpitest.Result) []string { return strings.Split(strings.TrimSpace(r.Stdout), "\n") }

// The first release's examples build against this code, and go on from that release's checkpoints.
func testOldExamples(t *testing.T, r releases) {
	for _, name := range []string{"heat", "md", "mesh"} {
		source := filepath.Join(r.first.dir, "examples", name)
		before, after := r.first.buildSources(source), r.now.buildSources(source)
		_, want := solve(t, mpitest.Cluster{Ranks: 2}, before, t.TempDir(), 40)
		dir := t.TempDir()
		solve(t, mpitest.Cluster{Nodes: []int{2, 1}}, before, dir, 20)
		if start, got := solve(t, mpitest.Cluster{Ranks: 2}, after, dir, 40); !strings.Contains(start, "step 20") || got != want {
			t.Errorf("%s begins with %q and ends with %q, want step 20 and %q", name, start, got, want)
		}
	}
	r.now.buildSources(filepath.Join(r.first.dir, "examples", "survive")) // It runs only under ULFM.
}

// Each release takes up the other's stores, in every mode and on other ranks.
func testStoresPassBothWays(t *testing.T, r releases) {
	mpitest.NeedNodes(t)
	source := filepath.Join(r.now.dir, "tests", "portability", "testdata", "relay")
	before, after := r.first.buildSources(source), r.now.buildSources(source)
	root, disks, saved, refused := t.TempDir(), t.TempDir(), map[string]int{}, 0
	for leg, program := range []string{before, after, before, after} {
		// The first release can refuse a store only if it is compressed, and not by HDF5's filters.
		mayRefuse := func(mode string) bool {
			return leg == 2 && strings.Contains(mode, "zstd") && !strings.HasPrefix(mode, "hdf5")
		}
		c := mpitest.Cluster{Nodes: []int{1 + leg%2, 1, 1}, Disks: disks}
		lines := linesOf(mpitest.Command(t, c, program, root, c.DiskPath()).Run())
		if stores := testkit.Glob(root, "*"); len(lines) != len(stores) {
			t.Errorf("job %d says %q of %d stores", leg, lines, len(stores))
		}
		for _, line := range lines {
			switch mode, from, _ := strings.Cut(line, " "); {
			case from == fmt.Sprint(saved[mode]):
				saved[mode] += 2
			case from == "newer" && mayRefuse(mode):
				refused++
			default:
				t.Errorf("job %d says %q, after step %d was saved", leg, line, saved[mode])
			}
		}
	}
	if refused == 0 {
		t.Error("no store has needed a newer format version")
	}

	for version := 2; version <= format.NewestVersion; version++ {
		root, c := t.TempDir(), mpitest.Cluster{Nodes: []int{1, 1, 1}, Disks: t.TempDir()}
		check(t, os.CopyFS(filepath.Join(root, "default"), os.DirFS(fixture(version, "node-zstd"))))
		if lines := linesOf(mpitest.Command(t, c, before, root, c.DiskPath()).Run()); !slices.Contains(lines, "default newer") {
			t.Errorf("given format version %d, the first release says %q", version, lines)
		}
		r.now.run("diff", "-r", "-x", "ckpt.lock", "-x", "history.jsonl", fixture(version, "node-zstd"), filepath.Join(root, "default"))
	}
}

func fixture(version int, name string) string {
	path, _ := filepath.Abs(filepath.Join("..", "testdata", "format", fmt.Sprint("v", version), name))
	return path
}

// Descriptions, appended files, lineage and milestones do not keep the first release out.
func testCampaignGoesBack(t *testing.T, r releases) {
	before, _ := r.first.build("./examples/heat")
	after, _ := r.now.build("./examples/heat")
	_, want := solve(t, mpitest.Cluster{Ranks: 1}, before, t.TempDir(), 40)
	dir, c := t.TempDir(), mpitest.Cluster{Ranks: 2, Env: []string{"CKPT_COMPRESS=none", "CKPT_MILESTONE=10"}}
	solve(t, c, after, dir, 20, "-series", filepath.Join(t.TempDir(), "peak.csv"))
	if start, got := solve(t, mpitest.Cluster{Ranks: 3}, before, dir, 40); !strings.Contains(start, "step 20") || got != want {
		t.Errorf("the first release begins with %q and ends with %q, want step 20 and %q", start, got, want)
	}
}

// The commands still have their flags, exit codes and members of JSON.
func testOldCommandLines(t *testing.T, r releases) {
	before, _ := r.first.build("./cmd/ckbench")
	after, _ := r.now.build("./cmd/ckbench")
	checkHelp(r.now, before, after)
	before, _ = r.first.build("./cmd/ckpt")
	after, _ = r.now.build("./cmd/ckpt")
	checkHelp(r.now, before, after)

	store, other, damaged := fixture(1, "incremental"), fixture(1, "hdf5"), t.TempDir()
	check(t, os.CopyFS(damaged, os.DirFS(fixture(1, "node"))))
	check(t, os.Truncate(testkit.Glob(damaged, "ckpt-*/node-*")[0], 10))
	for _, args := range [][]string{
		{"ls", store}, {"show", other}, {"du", store}, {"verify", store}, {"diff", store, other}, {"prune", "--dry-run", "--keep=1", store},
		{"interval", "--cost=60s", "--mtbf=10h"}, {"verify", "--no-mark", damaged}, {"ls", damaged}, {"show", t.TempDir()}, {"diff", store, other, "nothing"},
	} {
		want, wantCode := reply(t, before, args)
		got, code := reply(t, after, args)
		if lost := slices.DeleteFunc(want, func(m string) bool { return slices.Contains(got, m) }); code != wantCode || len(lost) > 0 {
			t.Errorf("ckpt %q exits with %d, want %d, and lacks the members %q", args, code, wantCode, lost)
		}
	}
	for version := 2; version <= format.NewestVersion; version++ {
		if _, code := reply(t, before, []string{"verify", "--no-mark", fixture(version, "node-zstd")}); code != 4 {
			t.Errorf("given format version %d, the first release's ckpt verify exits with %d, want 4", version, code)
		}
	}
}

var (
	flagInHelp    = regexp.MustCompile(`(?m)^ +(?:-\w, )?--[\w-]+`)
	commandInHelp = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
)

// checkHelp checks that a command has all flags and subcommands that it had before.
func checkHelp(s shell, before, after string, words ...string) {
	s.t.Helper()
	want := s.run(slices.Concat([]string{before}, words, []string{"--help"})...)
	got := s.run(slices.Concat([]string{after}, words, []string{"--help"})...)
	flags := flagInHelp.FindAllString(want, -1)
	if len(flags) == 0 {
		s.t.Errorf("found no flags in:\n%s", want)
	}
	for _, flag := range flags {
		if !regexp.MustCompile(`\s` + strings.TrimSpace(flag) + `\s`).MatchString(got) {
			s.t.Errorf("%q has lost %s:\n%s", words, flag, got)
		}
	}
	for _, command := range commandInHelp.FindAllStringSubmatch(want, -1) {
		if len(words) == 0 {
			checkHelp(s, before, after, command[1])
		}
	}
}

// reply runs ckpt with --json, and returns the paths of the members that it prints, and its exit code.
func reply(t *testing.T, ckpt string, args []string) (members []string, code int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), ckpt, append(args, "--json")...)
	out, err := cmd.Output()
	if err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	var printed any
	if len(out) > 0 {
		check(t, json.Unmarshal(out, &printed))
	}
	return membersOf("", printed), cmd.ProcessState.ExitCode()
}

func membersOf(path string, v any) (members []string) {
	switch v := v.(type) {
	case map[string]any:
		for name, member := range v {
			members = append(members, membersOf(path+"."+name, member)...)
		}
	case []any:
		for _, item := range v {
			members = append(members, membersOf(path+"[]", item)...)
		}
	case nil:
	default:
		members = []string{fmt.Sprintf("%s %T", path, v)}
	}
	return members
}
