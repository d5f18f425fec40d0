// Package docs_test checks the manual against the code.
package docs_test

import (
	"debug/buildinfo"
	"fmt"
	"go/format"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/restart"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// killed stands on the page for the output of a job that must fail.
const killed = "[mpirun reports that a rank was killed]\n"

var (
	stepHeading = regexp.MustCompile(`(?m)^## \d+\. `)
	goBlock     = regexp.MustCompile("(?s)```go\n(// (\\w+\\.go)\n.*?)```")
	// A command is a line that starts with a prompt, followed by the lines of its output.
	command  = regexp.MustCompile("(?m)^\\$ (.*)\n((?:[^$`\n].*\n)*)")
	mpirun   = regexp.MustCompile(`^((?:\w+=\S+ )*)mpirun -n (\d+) \./plate(.*)$`)
	checksum = regexp.MustCompile(`checksum [0-9a-f]{16}`)
)

// TestTutorial follows tutorial.md. For each step it writes the page's files into
// a module of their own, builds them, and runs the page's commands.
func TestTutorial(t *testing.T) {
	data, err := os.ReadFile("tutorial.md")
	check(t, err)
	page := string(data)
	if named, all := len(goBlock.FindAllString(page, -1)), strings.Count(page, "```go"); named != all {
		t.Fatalf("only %d of %d blocks of Go start with a file name", named, all)
	}
	if !checksum.MatchString(page) || !strings.Contains(page, killed) {
		t.Fatal("the page shows no checksum, or kills no job")
	}

	module, stores := newModule(t), t.TempDir()
	files := map[string]string{}
	for i, step := range stepHeading.Split(page, -1)[1:] {
		for _, block := range goBlock.FindAllStringSubmatch(step, -1) {
			source, name := block[1], block[2]
			if formatted, err := format.Source([]byte(source)); err != nil || string(formatted) != source {
				t.Errorf("step %d: %s is not as gofmt would write it: %v", i+1, name, err)
			}
			files[name] = source
		}
		program := build(t, module, fmt.Sprint("step", i+1), files)
		for _, c := range command.FindAllStringSubmatch(step, -1) {
			if line, output := c[1], c[2]; !strings.HasSuffix(line, "go build") {
				run(t, program, stores, line, output)
			}
		}
	}

	// The page compares these stores with `ckpt diff`.
	for _, name := range []string{"u", "total", "peak"} {
		whole, restarted := readBits(t, stores, "matrix-whole", name), readBits(t, stores, "matrix", name)
		if slices.Contains(whole, 0) || !slices.Equal(whole, restarted) {
			t.Errorf("%s has unwritten cells, or differs between the uninterrupted and the restarted run", name)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newModule returns the directory of a module that imports this checkout. It
// starts from our own go.mod, so it builds offline after `go mod download`.
func newModule(t *testing.T) string {
	root, err := filepath.Abs("..")
	check(t, err)
	dir := t.TempDir()
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(filepath.Join(root, name))
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o666))
	}
	const ckpt = "github.com/ckpt-go/ckpt"
	edit := exec.Command("go", "mod", "edit", "-module=example.com/plate", "-require="+ckpt+"@v0.0.0", "-replace="+ckpt+"="+root)
	edit.Dir = dir
	if out, err := edit.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return dir
}

// build compiles files as the named package of module. The program must link
// Gonum only if it imports Gonum itself.
func build(t *testing.T, module, name string, files map[string]string) (program string) {
	built := t.Run("build "+name, func(t *testing.T) {
		t.Chdir(module)
		t.Setenv("GOPROXY", "off")
		check(t, os.Mkdir(name, 0o777))
		importsGonum := false
		for file, source := range files {
			check(t, os.WriteFile(filepath.Join(name, file), []byte(source), 0o666))
			importsGonum = importsGonum || strings.Contains(source, `"gonum.org/`)
		}
		program = mpitest.Build(t, "./"+name)
		info, err := buildinfo.ReadFile(program)
		check(t, err)
		if links := strings.Contains(info.String(), "gonum.org/"); links != importsGonum {
			t.Errorf("imports Gonum: %v, links Gonum: %v", importsGonum, links)
		}
	})
	if !built || program == "" {
		t.FailNow()
	}
	return program
}

// run runs one of the page's commands, with its store under stores, and compares
// its standard output with want, in which ... stands for any digits.
func run(t *testing.T, program, stores, line, want string) {
	t.Helper()
	var got string
	var err error
	switch parts := mpirun.FindStringSubmatch(line); {
	case line == "./plate":
		alone := exec.CommandContext(t.Context(), "timeout", "60", program)
		alone.Dir, alone.Env = stores, slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CKPT_") })
		var out []byte
		out, err = alone.Output()
		got = string(out)
	case parts != nil:
		ranks, _ := strconv.Atoi(parts[2]) // The pattern admits only digits.
		args := strings.Fields(parts[3])
		if i := slices.Index(args, "-dir"); i >= 0 {
			args[i+1] = filepath.Join(stores, args[i+1])
		}
		var result mpitest.Result
		result, err = mpitest.Command(t, mpitest.Cluster{Ranks: ranks, Env: strings.Fields(parts[1])}, program, args...).Start().Wait()
		got = result.Stdout
	default:
		t.Fatalf("the test does not know how to run %q", line)
	}

	// A launcher may drop the output of a job that it kills, so that is not compared.
	if strings.HasSuffix(want, killed) {
		if err == nil || checksum.MatchString(got) {
			t.Fatalf("%s was not killed, and printed:\n%s", line, got)
		}
		return
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, `\d+`) + "$"
	if err != nil || !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("%s ended with error %v, and printed:\n%s\nThe page says:\n%s", line, err, got, want)
	}
}

// readBits returns the bits of a matrix in the last checkpoint of a store.
func readBits(t *testing.T, stores, store, name string) []uint64 {
	c, err := restart.Open(filepath.Join(stores, store))
	check(t, err)
	box := layout.Whole([]int{64, 64})
	values := make([]float64, box.Len())
	check(t, restart.Read(values, c, name, box))
	bits := make([]uint64, len(values))
	for i, v := range values {
		bits[i] = math.Float64bits(v)
	}
	return bits
}
