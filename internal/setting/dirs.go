package setting

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// notDirs lists mistakes that would otherwise silently become the name of a directory. The
// patterns are matched against the whole list, because some of them contain a colon.
var notDirs = []struct {
	pattern *regexp.Regexp
	why     mistake
}{
	{regexp.MustCompile(`(^|:)[[:alpha:]][[:alnum:]+]*://`), "want the path of a directory, not a URL"},
	{regexp.MustCompile(`(^|:)~[^/:]`), "only ~ and ~/ stand for a home directory; write another user's in full"},
	{regexp.MustCompile(`(^|:)["']|"(:|$)`), "it has a stray quote"},
	{regexp.MustCompile(`[,; ]/|[,;] *[$~]`), "separate directories by colons"},
	{regexp.MustCompile("`|" + `\$\(|\$\{\w*([^\w}]|$)`), "no shell reads it; only $NAME and ${NAME} are expanded"},
	{regexp.MustCompile(`(^|:)(:|$)`), "it has an empty entry"},
}

// Dirs parses a list of directories separated by colons. A blank text, or one of the words in
// [False], gives an empty list. Dirs replaces a leading ~ by $HOME, which each node then expands
// for itself.
func Dirs(list string) ([]string, error) {
	list = clean(list)
	if list == "" || isOneOf(False, list) {
		return nil, nil
	}
	dirs := strings.Split(list, ":")
	for i, dir := range dirs {
		dir = clean(dir)
		if dir == "~" || strings.HasPrefix(dir, "~/") {
			dir = "$HOME" + dir[1:]
		}
		if isOneOf(slices.Concat(True, False, Auto), dir) {
			return nil, mistake(fmt.Sprintf("want directories separated by colons, or none; write ./%s for one of that name", dir))
		}
		dirs[i] = dir
	}
	for _, not := range notDirs {
		if not.pattern.MatchString(strings.Join(dirs, ":")) {
			return nil, not.why
		}
	}
	return dirs, nil
}
