package setting

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Each of these would otherwise become the name of a directory. They are looked
// for in the whole list, since some hold a colon.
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

// Dirs parses directories separated by colons, of which a blank text and the words
// of [False] have none. It turns ~ into $HOME, for each node to expand.
func Dirs(list string) ([]string, error) {
	if list = Clean(list); list == "" || among(False, list) {
		return nil, nil
	}
	dirs := strings.Split(list, ":")
	for i, dir := range dirs {
		if dir = Clean(dir); dir == "~" || strings.HasPrefix(dir, "~/") {
			dir = "$HOME" + dir[1:]
		}
		if among(slices.Concat(True, False, Auto), dir) {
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
