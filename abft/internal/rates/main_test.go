package main

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestReport(t *testing.T) {
	var out strings.Builder
	if err := (study{trials: 256, mulSize: 24, vecSize: 140, rng: rand.New(rand.NewPCG(1, 0))}).report(&out); err != nil {
		t.Fatal(err)
	}
	for _, row := range []string{
		`0–\d+( \| 0.0 / 0.0){3}`,
		`\d+–63( \| 100.0 / 100.0){3}`,
		`Largest undetected error( \| \d.\de-1\d){3}`,
		`The operands above \| 0 \| 0`,
		`Hard operands of random shapes \| 0 \| 0`,
	} {
		if !regexp.MustCompile(`(?m)^\| ` + row + ` \|$`).MatchString(out.String()) {
			t.Errorf("no row matches %s:\n%s", row, &out)
		}
	}
}
