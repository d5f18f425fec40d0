package bench

import (
	"slices"
	"strings"
	"testing"
)

func TestRatiosUseMediansAndBestSetting(t *testing.T) {
	r := Report{Ranks: 1, Bytes: 1e9}
	for round, s := range [][3]float64{{100, 1, 1}, {1, 6, 4}, {9, 6, 5}, {2, 6, 90}} {
		r.add(round, []sample{{"node", durableSeconds, s[0]}, {"fio:a", durableSeconds, s[1]}, {"fio:b", durableSeconds, s[2]}})
	}
	r.summarize()
	if want := []ratio{{durableSeconds, "node", "fio", 2.5}}; !slices.Equal(r.Ratios, want) {
		t.Errorf("ratios %v, want %v", r.Ratios, want)
	}
	text := strings.Join(strings.Fields(r.String()), " ")
	for _, want := range []string{"node 2000.0 0.50 100000.0", "speed over fio node 2.50x"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, &r)
		}
	}
}
