// Package nodelocal keeps checkpoints on the nodes' own storage, and rebuilds the
// pieces that are lost with a node.
//
// A local checkpoint consists of pieces: one data file for each node and, with redundancy,
// one parity file. Its manifest lies in a ledger in the store's directory, so the nodes
// hold nothing that decides what is committed.
package nodelocal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Scheme is a kind of redundancy.
type Scheme struct {
	// Parity is the number of losses that a set of nodes survives.
	Parity int
	// Partner makes the parity a plain copy.
	Partner bool
}

// MaxSet is the most members that may be asked of a set. Sets can come out up to
// twice as large, and Reed-Solomon codes over bytes have 256 shards.
const MaxSet = 128

// ParseScheme parses none, partner, xor or rs:K, in lower case.
func ParseScheme(text string) (Scheme, error) {
	switch text {
	case "none":
		return Scheme{}, nil
	case "partner":
		return Scheme{Parity: 1, Partner: true}, nil
	case "xor":
		return Scheme{Parity: 1}, nil
	}
	count, found := strings.CutPrefix(text, "rs:")
	if k, err := strconv.Atoi(count); found && err == nil && k >= 1 && k < MaxSet/2 {
		return Scheme{Parity: k}, nil
	}
	return Scheme{}, errors.New("unknown redundancy")
}

// width returns the shards in a stripe of a set with n members.
func (s Scheme) width(n int) int {
	if s.Partner {
		return 2
	}
	return n
}

// Sets divides nodes, given by their failure domains, into sets of about size
// members, no two of which share a domain.
func (s Scheme) Sets(domains []string, size int) ([][]int, error) {
	if s.Parity == 0 {
		return nil, nil
	}
	nodes, least := len(domains), s.Parity+1
	size = max(size, least)
	if s.Partner {
		size = least
	}
	population, crowded := map[string]int{}, domains[0]
	for _, d := range domains {
		population[d]++
		if population[d] > population[crowded] {
			crowded = d
		}
	}
	count := max(min((nodes+size-1)/size, nodes/least), population[crowded])
	if nodes/count < least {
		return nil, fmt.Errorf("this redundancy needs sets of %d nodes in different failure domains, but the job has %d nodes, %d of them in %q",
			least, nodes, population[crowded], crowded)
	}
	// Dealing the nodes out, domain by domain, never gives a set two of one.
	order := make([]int, nodes)
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(domains[a], domains[b]) })
	sets := make([][]int, count)
	for i, node := range order {
		sets[i%count] = append(sets[i%count], node)
	}
	return sets, nil
}
