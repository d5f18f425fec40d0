package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

var heatJob = regexp.MustCompile(`^((?:\w+=\S+ )*)mpirun -n (\d+) heat (.*)$`)

// TestCampaign runs the commands of campaigns.md, and compares their output with the page's.
func TestCampaign(t *testing.T) {
	page, err := os.ReadFile("campaigns.md")
	check(t, err)
	heat, tool := mpitest.Build(t, "../examples/heat"), mpitest.Build(t, "../cmd/ckpt")
	commands := command.FindAllStringSubmatch(string(page), -1)
	if len(commands) != strings.Count(string(page), "\n$ ") || len(commands) == 0 {
		t.Fatalf("found %d commands", len(commands))
	}
	dir := t.TempDir()
	for _, c := range commands {
		line, want := c[1], c[2]
		var got string
		if parts := heatJob.FindStringSubmatch(line); parts != nil {
			ranks, _ := strconv.Atoi(parts[2]) // The pattern admits only digits.
			cluster := mpitest.Cluster{Ranks: ranks, Env: strings.Fields(parts[1])}
			job := mpitest.Command(t, cluster, "env", slices.Concat([]string{"-C", dir, heat}, strings.Fields(parts[3]))...)
			if want == "[a node fails]\n" {
				running := job.Start()
				running.WaitLine("saved step")
				running.Kill()
				continue
			}
			got = job.Run().Stdout
		} else { // As a job of one rank, it has the same host name as the others.
			path := "PATH=" + filepath.Dir(tool) + ":" + os.Getenv("PATH")
			got = mpitest.Command(t, mpitest.Cluster{Ranks: 1}, "env", "-C", dir, path, "sh", "-c", line).Run().Stdout
		}
		words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
		pattern := strings.NewReplacer(` \.\.\. `, ` (.* )?`, `\.\.\.`, `.*`).Replace(regexp.QuoteMeta(words(want)))
		if !regexp.MustCompile("^" + pattern + "$").MatchString(words(got)) {
			t.Errorf("%s has printed:\n%s\nThe page says:\n%s", line, got, want)
		}
	}
}
