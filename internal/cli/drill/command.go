package drill

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ckpt-go/ckpt/internal/setting"
)

// The placeholders in a command.
const (
	DirMark   = "{dir}"
	RanksMark = "{ranks}"
)

// Mentions reports whether a command has a placeholder.
func Mentions(command []string, mark string) bool {
	return slices.ContainsFunc(command, func(arg string) bool { return strings.Contains(arg, mark) })
}

// expand fills in the placeholders.
func expand(command []string, dir string, ranks int) []string {
	argv := make([]string, len(command))
	for i, arg := range command {
		arg = strings.ReplaceAll(arg, RanksMark, strconv.Itoa(ranks))
		if isScript(command[:i]) {
			argv[i] = expandScript(arg, dir)
		} else {
			argv[i] = strings.ReplaceAll(arg, DirMark, dir)
		}
	}
	return argv
}

var (
	shellName  = regexp.MustCompile(`^(a|ba|da|k|z)?sh$`)
	scriptFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	plainPath  = regexp.MustCompile(`^[\w/.,:@%+-]*$`)
)

// isScript reports whether the argument after these is the script of sh -c.
func isScript(before []string) bool {
	return len(before) > 1 && scriptFlag.MatchString(before[len(before)-1]) &&
		slices.ContainsFunc(before, func(arg string) bool { return shellName.MatchString(filepath.Base(arg)) })
}

// expandScript puts dir into a shell script as one word, whichever quotes stand around its placeholder.
func expandScript(script, dir string) string {
	if plainPath.MatchString(dir) {
		return strings.ReplaceAll(script, DirMark, dir)
	}
	word := "'" + strings.ReplaceAll(dir, "'", `'\''`) + "'"
	var out strings.Builder
	for quote := ""; script != ""; {
		if rest, ok := strings.CutPrefix(script, DirMark); ok {
			out.WriteString(quote + word + quote) // closes the open quote, and opens it again
			script = rest
			continue
		}
		next := script[:1]
		switch {
		case next == `\` && quote != "'":
			next = script[:min(2, len(script))]
		case next == quote:
			quote = ""
		case quote == "" && (next == "'" || next == `"`):
			quote = next
		}
		out.WriteString(next)
		script = script[len(next):]
	}
	return out.String()
}

// The settings that the drill sets or watches.
const (
	intervalSetting  = "CKPT_INTERVAL"
	keepSetting      = "CKPT_KEEP"
	milestoneSetting = "CKPT_MILESTONE"
	signalsSetting   = "CKPT_SIGNALS"
)

// outside are the settings that lead out of the drill's directory, or away from the newest checkpoint.
var outside = []string{"CKPT_LOCAL_DIR", "CKPT_ARCHIVE", setting.RestoreStep}

// withheld are the user's settings that never reach the program. The others, such as the layout, stay in force.
var withheld = append([]string{
	"CKPT_LOCAL_KEEP", "CKPT_REDUNDANCY", "CKPT_SET_SIZE", "CKPT_DOMAINS", "CKPT_FLUSH_EVERY", "CKPT_FLUSH_RATE",
	"CKPT_MTBF", "CKPT_NODE_MTBF", "CKPT_MAX_CRASHES", milestoneSetting, signalsSetting, setting.RunID,
}, outside...)

// environ returns the environment of a launch.
func (d *drill) environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(withheld, name)
	})
	if d.milestones {
		env = append(env, milestoneSetting+"=1")
	}
	return append(env, intervalSetting+"="+d.interval(), keepSetting+"=all", "CKPT_DEADLINE=off") // The last of a name counts.
}

// interval returns the CKPT_INTERVAL that the drill asks for.
func (d *drill) interval() string {
	if d.Every == 0 {
		return "off"
	}
	return strconv.Itoa(d.Every)
}
