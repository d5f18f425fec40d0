package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

func TestRestartChangesNothing(t *testing.T) {
	program := mpitest.Build(t, ".")
	run := func(dir string, steps int) (start, end string) {
		out := mpitest.Command(t, mpitest.Cluster{Nodes: []int{2, 1}}, program, "-dir", dir, "-n", "300", "-steps", fmt.Sprint(steps)).Run()
		start, end, _ = strings.Cut(strings.TrimSpace(out.Stdout), "\n")
		return strings.TrimPrefix(start, "start at "), strings.TrimPrefix(end, "end at ")
	}
	dir := t.TempDir()
	_, stopped := run(dir, 30)
	resumed, got := run(dir, 60)
	if _, want := run(t.TempDir(), 60); resumed != stopped || got != want || !strings.HasPrefix(got, "step 60:") {
		t.Errorf("it has stopped at %q, resumed at %q, and ended at %q and not %q", stopped, resumed, got, want)
	}
}
