//go:build linux

package main

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/cli/drill"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

var exhaustive = flag.Bool("exhaustive", false, "also run the drills that take long")

// shortDrill has the flags for a drill of few launches, which ends even if its program does not.
const shortDrill = "--limit 1m --every 7 --kills 2 --signals 0 "

// planted returns the command for the test program with some traits. The trait mpi puts it under mpirun,
// ranks leaves their number to the drill, and sweep leaves the test to make test-sweeps.
func planted(t *testing.T, traits string) []string {
	t.Helper()
	if strings.Contains(traits, "sweep") && !*exhaustive {
		t.Skip("it needs -exhaustive")
	}
	command := append(line(mpitest.Build(t, "./testdata/planted"), "{dir}"), strings.Fields(traits)...)
	switch {
	case slices.Contains(command, "ranks"):
		return append(mpitest.Launcher(t, "{ranks}"), command...)
	case slices.Contains(command, "mpi"):
		return append(mpitest.Launcher(t, "2"), command...)
	}
	return command
}

// drilled runs a drill in a directory with an awkward name, and checks its exit code and what it leaves there.
func drilled(t *testing.T, want exitCode, flags string, command ...string) (r drill.Report) {
	t.Helper()
	work := filepath.Join(t.TempDir(), `it's a "$drill"`)
	check(t, os.Mkdir(work, 0o777))
	var stdout, stderr strings.Builder
	code := execute(slices.Concat(line("drill", "--json", "--work", work), strings.Fields(shortDrill+flags), line("--"), command), &stdout, &stderr)
	t.Log(&stderr)
	if code != want {
		t.Fatalf("exit code %d, want %d\n%s", code, want, &stdout)
	}
	check(t, json.Unmarshal([]byte(stdout.String()), &r))
	left, err := os.ReadDir(work)
	check(t, err)
	if kept := want != 0 || strings.Contains(flags, "--keep"); kept != (len(left) == 1) || kept != exists(r.Evidence) {
		t.Errorf("it has left %v, and names the evidence %q", left, r.Evidence)
	}
	if r.Log != "" && !exists(r.Log) {
		t.Errorf("the log %s is missing", r.Log)
	}
	return r
}

// launches returns those of the runs whose names begin with a prefix.
func launches(r drill.Report, prefix string) (all []drill.Launch) {
	for _, run := range r.Runs {
		if strings.HasPrefix(run.Name, prefix) {
			all = append(all, run.Launches...)
		}
	}
	return all
}

func ended(r drill.Report, e drill.Ending) bool {
	return slices.ContainsFunc(launches(r, ""), func(l drill.Launch) bool { return l.Ending == e })
}

func restarts(r drill.Report, prefix string) (steps []int) {
	for _, l := range launches(r, prefix) {
		if l.Restored != nil {
			steps = append(steps, *l.Restored)
		}
	}
	slices.Sort(steps)
	return steps
}

func noted(t *testing.T, r drill.Report, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(r.Notes, "\n"), text) {
		t.Errorf("the notes %q lack %q", r.Notes, text)
	}
}

func TestDrillFindsPlantedBugs(t *testing.T) {
	for traits, want := range map[string]struct {
		cause     drill.Cause
		variables string
	}{
		"forget-noise":    {drill.UnsavedState, "old u"},
		"forget-old":      {drill.UnsavedState, "u"},
		"off-by-one":      {drill.StepCount, "noise old time u"},
		"stale-halo mpi":  {drill.Halo, "old u"},
		"unrestored-time": {drill.NotRestored, "time"},
		"lossy":           {drill.Lossy, "old u"},
		"last-digits":     {drill.Rounding, "time"},
	} {
		t.Run(traits, func(t *testing.T) {
			t.Parallel()
			r := drilled(t, exitDifferent, "", planted(t, traits)...)
			d := r.Difference
			if r.Reason != drill.Differs || d.Cause != want.cause || d.Step != *d.Restart+7 || *d.Restart != restarts(r, "kills")[0] {
				t.Fatalf("%+v, with %+v", r.Finding, d)
			}
			var names []string
			for _, v := range d.Variables {
				names = append(names, v.Name)
			}
			if got := strings.Join(names, " "); got != want.variables {
				t.Errorf("it names %q, want %q", got, want.variables)
			}
			call(t, exitDifferent, line("diff", d.A, d.B), names[0]+": differs")
		})
	}
}

func TestDrillTakesAGraphWithItsSlices(t *testing.T) {
	t.Parallel()
	command := planted(t, "reversed-graph")
	if d := drilled(t, exitDifferent, "--kills 1", command...).Difference; len(d.Variables) != 1 || d.Variables[0].Name != "table[]int64" {
		t.Errorf("%+v", d)
	}
	drilled(t, 0, "--kills 1 --signals 0 --ignore table", command...)
}

func TestDrillFindsStateThatIsTiedToRanks(t *testing.T) {
	t.Parallel()
	r := drilled(t, exitDifferent, "--kills 1 --ignore share", planted(t, "mpi ranks saved-share sweep")...)
	if r.Difference.Cause != drill.TiedToRanks || len(launches(r, "control")) != 1 {
		t.Errorf("%+v, after %v", r.Difference, r.Runs)
	}
}

func TestDrillFindsABugOfSomeSteps(t *testing.T) {
	t.Parallel()
	command := planted(t, "forget-wind")
	r := drilled(t, 0, "--at 14,28", command...)
	if steps := slices.Compact(restarts(r, "")); !slices.Equal(steps, []int{14, 28}) {
		t.Errorf("it restarted from %v", steps)
	}
	noted(t, r, "multiple of 14")
	if d := drilled(t, exitDifferent, "--kills 4", command...).Difference; *d.Restart%2 != 1 {
		t.Errorf("it blames the restart from step %d", *d.Restart)
	}
}

func TestDrillDoesNotPass(t *testing.T) {
	for traits, want := range map[string]struct {
		flags  string
		code   exitCode
		reason drill.Reason
		text   string
	}{
		"never-restores":                      {"", exitDifferent, drill.StartsAfresh, "restored nothing"},
		"drops-step":                          {"", exitDifferent, drill.StartsAfresh, "started afresh and saved step"},
		"crashes":                             {"", exitDifferent, drill.RestartFails, "the mesh is missing"},
		"hangs":                               {"--timeout 300ms", exitDifferent, drill.RestartHangs, "for 300ms"},
		"further-steps":                       {"", exitDifferent, drill.EndsElsewhere, "ended at step 70"},
		"mpi ranks restored-local sweep":      {"--kills 1", exitDifferent, drill.RestartFails, "on 1 rank"},
		"never-saves":                         {"", exitInconclusive, drill.NeverSaves, "never saved"},
		"stale-slice":                         {"", exitInconclusive, drill.NeverChanges, "from step 7 to step 70, in u"},
		"saves-last-anyway long":              {"--kills 1 --signals 1", exitDifferent, drill.Differs, "after SIGUSR1"},
		"two-steps":                           {"", exitInconclusive, drill.EndsEarly, "only 1 step"},
		"own-clock":                           {"", exitInconclusive, drill.EndsEarly, "Its interval is 1h"},
		"shifts-saves":                        {"--kills 1", exitInconclusive, drill.NoCommonStep, "none of the reference's steps"},
		"seed-by-clock":                       {"", exitInconclusive, drill.NotDeterministic, "part at step 7, in noise, old, u"},
		"timer":                               {"", exitInconclusive, drill.NotDeterministic, "in timer"},
		"own-tier":                            {"", exitInconclusive, drill.Unsuitable, "CKPT_LOCAL_DIR"},
		"mpi ranks wind-by-ranks":             {"--kills 1", exitInconclusive, drill.DependsOnRanks, "on 2 and 1 ranks"},
		"mpi ranks tracers last-digits sweep": {"--kills 1 --rtol 1e-12", exitInconclusive, drill.NeedsIDs, "--id"},
	} {
		t.Run(traits, func(t *testing.T) {
			t.Parallel()
			r := drilled(t, want.code, want.flags, planted(t, traits)...)
			if text := strings.Join(append(r.Output, r.Summary, r.Advice), "\n"); r.Reason != want.reason || !strings.Contains(text, want.text) {
				t.Errorf("%s, want %s and %q:\n%s", r.Reason, want.reason, want.text, text)
			}
		})
	}
}

// In each script, $0 is the test program.
func TestDrillDoesNotPassScripts(t *testing.T) {
	for name, want := range map[string]struct {
		script string
		code   exitCode
		reason drill.Reason
	}{
		"wipes":      {`rm -r {dir}; "$0" {dir}`, exitDifferent, drill.StartsAfresh},
		"no store":   {`: {dir}`, exitInconclusive, drill.NeverSaves},
		"fails":      {`"$0" {dir}; exit 3`, exitInconclusive, drill.ProgramFails},
		"two stores": {`"$0" {dir}/a two-steps; "$0" {dir}/b two-steps`, exitInconclusive, drill.Unsuitable},
		// Its store appears all at once, so no kill can land before its end.
		"too fast": {`cd {dir}/../../.. && { [ -d ../own ] || "$0" ../own; } && cp -r ../own ../new && mv -T ../new {dir}`, exitInconclusive, drill.EndsEarly},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if r := drilled(t, want.code, "", "sh", "-c", want.script, planted(t, "")[0]); r.Reason != want.reason {
				t.Errorf("%+v, want %s", r.Finding, want.reason)
			}
		})
	}
}

func TestDrillPasses(t *testing.T) {
	for name, c := range map[string]struct {
		traits, flags string
		holds         func(drill.Report) bool
		note          string
	}{
		"finds an interval": {traits: "long", flags: "--every 0 --signals 1", holds: func(r drill.Report) bool {
			return r.Interval == "17" && len(r.Steps) == 17 && ended(r, drill.Stopped)
		}},
		"own saves":     {traits: "own-saves", flags: "--every 0 --signals 1", note: "neither Tick nor Due"},
		"own keep":      {traits: "own-keep", holds: func(r drill.Report) bool { return r.Interval == "10" && len(r.Steps) == 7 }},
		"own milestone": {traits: "own-milestone sweep", holds: func(r drill.Report) bool { return len(r.Steps) > 5 }},
		"own signal":    {traits: "own-signal long sweep", flags: "--every 29 --signals 1", holds: func(r drill.Report) bool { return ended(r, drill.Stopped) }},
		"deaf":          {traits: "deaf endless sweep", flags: "--every 29 --kills 1 --signals 1 --until 260", note: "went on after a stop signal"},
		"tolerance":     {traits: "last-digits", flags: "--rtol 1e-12"},
		"ignored timer": {traits: "timer", flags: "--ignore timer"},
		"until":         {traits: "further-steps", flags: "--until 60", holds: func(r drill.Report) bool { return slices.Max(r.Steps) == 63 }},
		"space":         {traits: "endless", flags: "--space 30K", note: "because of --space"},
		"limit":         {traits: "endless own-saves sweep", flags: "--limit 1s --kills 1", note: "because of --limit"},
		"ranks":         {traits: "mpi ranks tracers saved-local", flags: "--kills 1", note: "not compared: calls.\nThe rows of tracers"},
		"ids":           {traits: "mpi ranks tracers last-digits sweep", flags: "--kills 1 --rtol 1e-12 --id ID"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := drilled(t, 0, c.flags, planted(t, c.traits)...)
			if r.Verdict != drill.Pass || r.Compared == 0 || len(restarts(r, "")) == 0 || c.holds != nil && !c.holds(r) {
				t.Errorf("%+v", r)
			}
			noted(t, r, c.note)
		})
	}
}

// What the report says of each kill must be what the store that it left shows.
func TestDrillReportsWhatItHit(t *testing.T) {
	t.Parallel()
	script := `ls {dir} >{dir}/../found-$(ls {dir}/.. | grep -c found); exec "$0" {dir}`
	r := drilled(t, 0, "--keep --kills 4", "sh", "-c", script, planted(t, "")[0])
	for _, run := range r.Runs {
		for i, l := range run.Launches[:len(run.Launches)-1] {
			found, err := os.ReadFile(filepath.Join(r.Evidence, run.Name, "found-"+string(rune('1'+i))))
			check(t, err)
			if l.RolledBack == nil && strings.Contains(string(found), ".partial") != (l.Ending == drill.KilledInSave) {
				t.Errorf("%v, but the next launch found\n%s", l, found)
			}
		}
	}
	if !ended(r, drill.KilledInSave) {
		noted(t, r, "No kill landed during a save")
	}
}

func TestDrillTouchesOnlyItsDirectory(t *testing.T) {
	users := t.TempDir()
	for name, value := range map[string]string{
		"LOCAL_DIR": users + "/tier", "REDUNDANCY": "xor", "ARCHIVE": users + "/vault", "MILESTONE": "7", "RESTORE_STEP": "3",
		"KEEP": "1", "INTERVAL": "1h", "DEADLINE": "1ms", "MAX_CRASHES": "1", "LAYOUT": "shared",
	} {
		t.Setenv("CKPT_"+name, value)
	}
	r := drilled(t, 0, "--keep --kills 1", "bash", "-ec", `"$0" "{dir}/a b"; : '{dir}'`, planted(t, "")[0])
	if left, _ := os.ReadDir(users); len(left) > 0 {
		t.Errorf("it has made %v", left)
	}
	call(t, 0, line("ls", r.Evidence+"/undisturbed/store/a b"), "ckpt-00000001", "shared")
}

func TestDrillOutput(t *testing.T) {
	t.Parallel()
	args := slices.Concat(line("drill", "--work", t.TempDir()), strings.Fields(shortDrill), planted(t, "forget-old"))
	call(t, exitDifferent, args, "ckpt drill: kills: restored step ", "FAIL: after a restart from step ", "u: differs in 120 of 120 elements",
		"state that is not saved", "are kept in ")
	var stdout, stderr strings.Builder
	if code := execute(slices.Insert(args, 1, "--json"), &stdout, &stderr); code != exitDifferent {
		t.Fatalf("exit code %d\n%s", code, &stderr)
	}
	var members map[string]any
	check(t, json.Unmarshal([]byte(stdout.String()), &members))
	const want = "advice compared difference evidence interval notes reason runs seed steps summary verdict"
	if got := strings.Join(slices.Sorted(maps.Keys(members)), " "); got != want {
		t.Errorf("the members are %s", got)
	}
}

func TestDrillUsage(t *testing.T) {
	t.Parallel()
	work, program := t.TempDir(), planted(t, "")[0]
	for args, text := range map[string]string{
		"":                               "at least 1 arg",
		"true":                           "{dir}",
		"--ranks 2,3 true {dir}":         "needs {ranks}",
		"--ranks 2,0 true {ranks} {dir}": "1 or more",
		"--ranks 2,2 true {ranks} {dir}": "different",
		"--kills 0 true {dir}":           "one kill",
		"--every -1 true {dir}":          "at least 0",
		"--rtol NaN true {dir}":          "--rtol",
		"--space much true {dir}":        "--space",
		"./absent {dir}":                 "absent",
		"--at 8 PROGRAM {dir}":           "--at 8",
		"--ignore v PROGRAM {dir}":       "--ignore v",
		"--id v PROGRAM {dir}":           `the id "v"`,
	} {
		words := strings.Fields(shortDrill + args)
		if i := slices.Index(words, "PROGRAM"); i >= 0 {
			words[i] = program
		}
		call(t, exitUsage, append(line("drill", "--work", work), words...), text)
	}
	if left, _ := os.ReadDir(work); len(left) > 0 {
		t.Errorf("it has left %v", left)
	}
}
