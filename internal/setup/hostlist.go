package setup

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxHostList bounds the list of a job on thousands of scattered nodes.
const maxHostList = 1000

// numbered splits a host's name at the last number before its domain.
var numbered = regexp.MustCompile(`^([^.]*?)(\d{1,9})([^.\d]*(?:\..*)?)$`)

// hostList returns names in the short form that schedulers use, such as login,n[01-16,20].
func hostList(names []string) string {
	type family struct{ prefix, suffix string }
	numbers := map[family][]string{}
	var items []string
	for _, name := range names {
		if m := numbered.FindStringSubmatch(name); m != nil {
			numbers[family{m[1], m[3]}] = append(numbers[family{m[1], m[3]}], m[2])
		} else {
			items = append(items, name)
		}
	}
	for f, list := range numbers {
		text := ranges(list)
		if strings.ContainsAny(text, ",-") {
			text = "[" + text + "]"
		}
		items = append(items, f.prefix+text+f.suffix)
	}
	slices.Sort(items)
	text := strings.Join(slices.Compact(items), ",")
	if len(text) > maxHostList {
		text = text[:strings.LastIndexByte(text[:maxHostList], ',')+1] + "..."
	}
	return text
}

// ranges joins numbers into ranges that keep their leading zeros.
func ranges(numbers []string) string {
	slices.SortFunc(numbers, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	numbers = slices.Compact(numbers)
	var list []string
	for i, n := range numbers {
		if i == 0 || n != successor(numbers[i-1]) {
			list = append(list, n)
			continue
		}
		first, _, _ := strings.Cut(list[len(list)-1], "-")
		list[len(list)-1] = first + "-" + n
	}
	return strings.Join(list, ",")
}

func successor(number string) string {
	n, _ := strconv.Atoi(number) // it has at most 9 digits
	next := strconv.Itoa(n + 1)
	return strings.Repeat("0", max(len(number)-len(next), 0)) + next
}
