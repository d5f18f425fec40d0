//go:build linux

package main

import (
	"math/rand/v2"
	"testing"

	"github.com/ckpt-go/ckpt"
)

func TestDiffMatchesRowsByID(t *testing.T) {
	state := func(order []int, moved int) string {
		rows, mass := fill(len(order), func(i int) particle { return particleAt(order[i]) }), fill(len(order), func(i int) float64 { return float64(order[i]) })
		for i, n := range order {
			if n == moved {
				rows[i].Pos[1]++
			}
		}
		walls, kinds := []int{5, 4}, make([]int8, len(order))
		return save(t, ckpt.Rows("p", &rows), ckpt.Rows("mass", &mass), ckpt.Rows("ids", &order), ckpt.Rows("walls", &walls), ckpt.Rows("kinds", &kinds))
	}
	random := rand.New(rand.NewPCG(3, 4))
	a, b := state(random.Perm(500), -1), state(random.Perm(500), -1)
	call(t, exitDifferent, line("diff", a, b), "2 equal")
	call(t, exitDifferent, line("diff", "--id", "ID", a, b), "3 equal", "mass: differs")
	call(t, 0, line("diff", "--id", "p.ID", a, b), "5 equal")
	call(t, 0, line("diff", "--id", "ids", a, b, "mass"))
	call(t, exitDifferent, line("diff", "--id", "ID", "--id", "mass=ids", a, b), "4 equal", "ids: differs")
	call(t, exitDifferent, line("diff", "--id", "ID", a, state(random.Perm(499), 7), "p"),
		"p: differs in 1 of 499 elements, 1 only in A", "first unmatched at id -499", "at id -7 in Pos[1]: 0.5 in A, 1.5 in B")
	for _, id := range []string{"", "Absent", "Pos[0]", "mass", "walls=ids"} {
		call(t, exitUsage, line("diff", "--id", id, a, b, "p", "mass", "ids"), "fits none")
	}
	call(t, exitUsage, line("diff", "--id", "kinds", a, b), "the id 0 occurs twice in A")
}
