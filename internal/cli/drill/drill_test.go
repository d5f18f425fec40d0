//go:build linux

package drill

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"testing"
)

func TestAPathStaysOneWord(t *testing.T) {
	for _, dir := range []string{"/plain", "/a b", `/it's "$HOME" \ ; * ` + "`id`\n{ranks}"} {
		for script, want := range map[string]string{
			`{dir}`:             dir,
			`--dir={dir}/x`:     "--dir=" + dir + "/x",
			`"{dir} {ranks}"`:   dir + " 3",
			`'{dir}'{dir}`:      dir + dir,
			`"it's {dir}"`:      "it's " + dir,
			`\"{dir}"\"{dir}"`:  `"` + dir + `"` + dir,
			`'\'{dir}'"{dir}"'`: `\` + dir + `"` + dir + `"`,
		} {
			argv := expand([]string{"env", "/bin/sh", "-ec", "printf '%s|' " + script + ` "$0"`, "-dir={dir}"}, dir, 3)
			out, err := exec.Command(argv[0], argv[1:]...).Output()
			want += "|-dir=" + dir + "|"
			if err != nil || string(out) != want {
				t.Errorf("%q prints %q, want %q: %v", argv, out, want, err)
			}
		}
	}
	if got := expand([]string{"solver", "-c", "{dir}"}, "/a b", 0); got[2] != "/a b" {
		t.Errorf("an argument that is no script became %q", got[2])
	}
}

func TestIntervalGivesEnoughCheckpoints(t *testing.T) {
	for checkpoints := fewest + 1; checkpoints <= wanted; checkpoints++ {
		for steps := fewest; steps < 3000; steps++ {
			n := chooseInterval(steps, checkpoints)
			round := checkpoints == wanted && n > 1 && (n%2 == 0 || n%3 == 0 || n%5 == 0)
			if round || steps/n < fewest || steps/n >= 3*checkpoints {
				t.Fatalf("for %d checkpoints in %d steps it chooses %d", checkpoints, steps, n)
			}
		}
	}
}

func TestTheSeedChoosesTheKills(t *testing.T) {
	plan := func(seed uint64, checkpoints int) (steps []int) {
		d := &drill{Options: Options{Kills: 6}, random: rand.New(rand.NewPCG(seed, 0)), ref: new(reference)}
		for step := range checkpoints {
			d.ref.steps = append(d.ref.steps, step)
		}
		aims, err := d.planKills()
		if err != nil {
			t.Fatal(err)
		}
		for _, a := range aims {
			steps = append(steps, a.step)
		}
		return steps
	}
	for checkpoints := fewest; checkpoints < 60; checkpoints++ {
		for seed := range uint64(20) {
			steps := plan(seed, checkpoints)
			odd := slices.ContainsFunc(steps, func(step int) bool { return step%2 == 1 })
			even := slices.ContainsFunc(steps, func(step int) bool { return step%2 == 0 })
			if !slices.Equal(steps, plan(seed, checkpoints)) || !slices.IsSorted(steps) ||
				steps[0] < 1 || slices.Max(steps) > checkpoints-2 || checkpoints > 4 && odd != even {
				t.Fatalf("seed %d aims at %v of %d checkpoints", seed, steps, checkpoints)
			}
		}
	}
	if slices.Equal(plan(1, 50), plan(2, 50)) {
		t.Error("two seeds give the same kills")
	}
}
