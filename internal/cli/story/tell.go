package story

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/dustin/go-humanize/english"
)

// A Line is one fact about a launch. Its text may hold anything, and needs escaping.
type Line struct{ Label, Text string }

// Title names a launch, and says when it ran.
func (l Launch) Title() string {
	name := fmt.Sprint("launch ", l.Number)
	if l.Number == 0 {
		name = "launch without a record"
	}
	return fmt.Sprintf("%s: %s to %s UTC (%s)", name, stamp(l.Began), stamp(l.Seen), span(l.Seen.Sub(l.Began)))
}

// Lines tells the story of a launch.
func (l Launch) Lines() (lines []Line) {
	add := func(label, format string, args ...any) {
		lines = append(lines, Line{label, fmt.Sprintf(format, args...)})
	}
	if l.Job != "" {
		add("job", "%s %s", l.Scheduler, l.Job)
	}
	if l.Nodes > 0 {
		add("ranks", "%d on %s: %s", l.Ranks, count(l.Nodes, "node"), l.Hosts)
	} else {
		add("ranks", "%d", l.Ranks)
	}
	if len(l.Settings) > 0 {
		var list []string
		for _, name := range slices.Sorted(maps.Keys(l.Settings)) {
			list = append(list, name+"="+l.Settings[name])
		}
		add("settings", "%s", strings.Join(list, " "))
	}
	if !l.Deadline.IsZero() {
		add("deadline", "%s", stamp(l.Deadline))
	}
	for _, s := range l.Skipped {
		if s.Step != nil {
			add("skipped", "step %d (%s): %s", *s.Step, s.Checkpoint, s.Reason)
		} else {
			add("skipped", "%s: %s", s.Checkpoint, s.Reason)
		}
	}
	if l.MoreSkipped > 0 {
		add("skipped", "%d more", l.MoreSkipped)
	}
	if l.Restored != nil || l.Number > 0 {
		add("restored", "%s", moment(l.Restored))
	}
	add("last save", "%s", moment(l.Saved))
	if l.Last != nil {
		add("last step", "%d at %s", l.Last.Step, stamp(l.Last.Time))
	}
	if l.Ending == Running {
		add("state", "%s", l.running())
	} else {
		add("ended", "%s", l.ended())
	}
	if l.Lost != nil {
		add("lost", "%s", l.lost())
	}
	return lines
}

func (l Launch) running() string {
	text := fmt.Sprintf("running, last heard from %s ago", span(l.Silent))
	if l.Silent > silence {
		text += "; it still holds its lock, so it is suspended or stuck, or the lock has outlived its node"
	}
	if l.Error != "" {
		text += "; its last call failed: " + l.Error
	}
	return text
}

func (l Launch) ended() string {
	text := l.Ending
	switch {
	case l.Ending == Unknown && l.Error != "":
		return text + "; its last operation failed: " + l.Error
	case l.Ending == Unknown:
		return text + "; the history has only its saves and restores"
	case l.Ending == Vanished && l.Stop == "":
		return text + ": it was killed, crashed or exited without Close"
	}
	if l.Stop != "" && l.Ending != l.Stop {
		text += " while stopping for a " + l.Stop
	}
	if l.Error != "" {
		text += ": " + l.Error
	}
	return text
}

func (l Launch) lost() string {
	steps, took := count(l.Lost.Steps, "step"), span(l.Lost.Time)
	switch {
	case l.Lost.Resumed != nil:
		return fmt.Sprintf("%s and about %s, since the next launch went back to step %d", steps, took, *l.Lost.Resumed)
	case l.Ending == Vanished && l.Lost.Steps > 0:
		return fmt.Sprintf("at least %s and %s", steps, took)
	case l.Ending == Vanished:
		return "at least " + took + "; no step is known beyond what it saved or restored"
	case *l.Lost == Loss{}:
		return "nothing"
	}
	return steps + " and " + took
}

func moment(m *format.Moment) string {
	if m == nil {
		return "nothing"
	}
	return fmt.Sprintf("step %d at %s (%s)", m.Step, stamp(m.Time), m.Tier)
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime) }

func span(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func count(n int, noun string) string { return fmt.Sprint(n, " ", english.PluralWord(n, noun, "")) }
