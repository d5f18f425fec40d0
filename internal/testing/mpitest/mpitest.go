// Package mpitest runs real MPI jobs from go test, by starting the test binary
// again under mpirun.
//
//	func TestMain(m *testing.M) { mpitest.Main(m) }
//
//	var square = mpitest.Define("square", func(r *mpitest.Rank, n int) { r.Report(n * n) })
//
//	func TestSquare(t *testing.T) {
//		out := square.Run(t, mpitest.Cluster{Nodes: []int{2, 1}}, 7)
//		got := mpitest.Reports[int](t, out) // 49, 49, 49
//	}
//
// The launcher is $MPIRUN, or mpirun. MPITEST_NAMESPACES=off runs jobs as on a
// machine that forbids namespaces.
package mpitest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// A job and its test talk through files in a directory that jobEnv names.
const (
	jobEnv       = "MPITEST_JOB"
	orderFile    = "order.json"
	failuresFile = "failures"
)

func reportFile(dir string, rank int) string {
	return filepath.Join(dir, fmt.Sprintf("report.%d", rank))
}

// An order tells the ranks what to run.
type order struct {
	Name      string
	Params    json.RawMessage
	PlainInit bool
}

var (
	bodies  = map[string]func(*Rank, json.RawMessage){}
	binDir  string // holds the programs of Build; empty until Main runs
	scripts string // the module's scripts directory
)

// Main runs the tests or, in a process that a test launched, one rank of a job.
// Call it from TestMain. It does not return.
func Main(m *testing.M) {
	run := func() (int, error) { return runTests(m) }
	if dir := os.Getenv(jobEnv); dir != "" {
		run = func() (int, error) { return runRank(dir) }
	}
	code, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mpitest:", err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M) (code int, err error) {
	if scripts, err = findScripts(); err != nil {
		return 0, err
	}
	if binDir, err = os.MkdirTemp("", "mpitest"); err != nil {
		return 0, err
	}
	code = m.Run()
	return code, os.RemoveAll(binDir)
}

// findScripts looks upwards from the package's directory, where go test starts.
func findScripts() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "scripts", "cluster.sh")); err == nil {
			return filepath.Join(dir, "scripts"), nil
		}
	}
	return "", fmt.Errorf("no scripts/cluster.sh above %s: run tests inside the checkout", start)
}

// A Program is a function that every rank of a job runs, given parameters P.
type Program[P any] struct{ name string }

// Define registers body under a name unique in the test binary. Call it from a
// package-level var, so that ranks know it too. Parameters travel as JSON, so
// only their exported fields arrive.
func Define[P any](name string, body func(*Rank, P)) Program[P] {
	if bodies[name] != nil {
		panic("mpitest: " + name + " is defined twice")
	}
	bodies[name] = func(r *Rank, encoded json.RawMessage) {
		var params P
		r.Check(json.Unmarshal(encoded, &params))
		body(r, params)
	}
	return Program[P]{name}
}

// Run runs the program on c, and fails the test unless every rank succeeds.
func (p Program[P]) Run(t testing.TB, c Cluster, params P) Result {
	t.Helper()
	return p.Start(t, c, params).succeed()
}

// Start launches the program on c. The job ends with the test at the latest.
func (p Program[P]) Start(t testing.TB, c Cluster, params P) *Job {
	t.Helper()
	encoded, err := json.Marshal(params)
	check(t, err)
	encoded, err = json.Marshal(order{Name: p.name, Params: encoded, PlainInit: c.PlainInit})
	check(t, err)
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, orderFile), encoded, 0o600))
	self, err := os.Executable()
	check(t, err)
	return launch(t, c, dir, []string{self})
}

// A Cmd is any MPI program, ready to run on a cluster.
type Cmd struct {
	t       testing.TB
	cluster Cluster
	argv    []string
}

// Command prepares program to run on c. Call Run or Start on the result.
func Command(t testing.TB, c Cluster, program string, args ...string) Cmd {
	return Cmd{t, c, append([]string{program}, args...)}
}

// Run runs the command, and fails the test unless every rank succeeds.
func (c Cmd) Run() Result {
	c.t.Helper()
	return c.Start().succeed()
}

// Start launches the command. The job ends with the test at the latest.
func (c Cmd) Start() *Job {
	c.t.Helper()
	return launch(c.t, c.cluster, "", c.argv)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("mpitest: %v", err)
	}
}

// Slow leaves a test out of go test -short. That is the pass which is repeated
// under each MPI, so it is for tests that take long and depend little on the MPI.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}

// Large leaves a test to make test-large. It is for tests that build whole programs, write
// much data or wait for real devices. It must be the test's first line, by which make finds it.
func Large(t testing.TB) {
	t.Helper()
	if os.Getenv("MPITEST_LARGE") == "" {
		t.Skip("it takes long; make test-large runs it")
	}
}

// Scale returns n, or a fifth of it under go test -short. Ranks cannot call it.
func Scale[N int | uint64](n N) N {
	if testing.Short() {
		return (n + 4) / 5
	}
	return n
}
