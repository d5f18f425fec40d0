package setup

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/schedule"
	"github.com/ckpt-go/ckpt/internal/team"
)

// maxText bounds each text that a launch's record takes from the user.
const maxText = 300

// describeLaunch returns what is known of the launch as it begins. That is nil except on
// rank 0 of a program that writes the store. It is collective.
func (b *builder) describeLaunch(settings map[string]string) (*format.Launch, error) {
	if b.opts.ReadOnly || b.opts.Guest {
		return nil, nil
	}
	box := team.Outbox{}
	if b.config.Levels[len(b.config.Levels)-1].Group.FirstOnNode() {
		box[0] = []byte(b.Team.Host())
	}
	var hosts []string
	err := team.Deliver(b.Team, box, func(_ int, host []byte) { hosts = append(hosts, string(host)) })
	if err != nil || b.Team.Rank() != 0 {
		return nil, err
	}
	l := &format.Launch{Ranks: b.Team.Size(), Nodes: len(hosts), Hosts: hostList(hosts), Host: b.Team.Host(), Settings: settings}
	l.Scheduler, l.Job = jobOf(b.Env)
	if deadline := b.config.Schedule.Deadline; deadline.Before(schedule.NoDeadline) {
		l.Deadline = deadline.UTC()
	}
	return l, nil
}

// jobOf returns the batch job that an environment belongs to. Flux comes first because it
// runs inside the others' jobs, and Slurm next because it can imitate their variables.
func jobOf(env map[string]string) (scheduler, id string) {
	for _, s := range [][2]string{{"Flux", "FLUX_JOB_ID"}, {"Slurm", "SLURM_JOB_ID"}, {"PBS", "PBS_JOBID"}, {"LSF", "LSB_JOBID"}} {
		id := env[s[1]]
		if id == "" {
			continue
		}
		if index := env["LSB_JOBINDEX"]; s[0] == "LSF" && index != "" && index != "0" {
			id += "[" + index + "]" // only in LSF do the jobs of an array share an id
		}
		return s[0], fmt.Sprintf("%.*s", maxText, id)
	}
	return "", ""
}

// changed returns the resolved options that differ from their defaults.
func (o *Options) changed() map[string]string {
	var defaults Options
	_, _ = defaults.resolve(nil) // they are valid
	changed, usual := o.spelled(), defaults.spelled()
	maps.DeleteFunc(changed, func(name, value string) bool { return value == usual[name] })
	return changed
}

func (o *Options) spelled() map[string]string {
	all := map[string]string{"Fresh": fmt.Sprint(o.Fresh), "Version": fmt.Sprint(o.Version)}
	for _, s := range o.Settings() {
		all[s.Name] = fmt.Sprintf("%.*s", maxText, spell(s.Value()))
	}
	if o.Keep == Never {
		all["CKPT_KEEP"] = "all"
	}
	return all
}

// spell returns a setting's value as a user would write it.
func spell(value any) string {
	var list []string
	switch v := value.(type) {
	case Switch:
		return fmt.Sprint(v == On)
	case Interval:
		if v.Steps > 0 {
			return spell(v.Steps)
		}
		return spell(v.Time)
	case *int:
		if v != nil {
			return fmt.Sprint(*v)
		}
	case time.Time:
		if v.Before(schedule.NoDeadline) {
			return v.Format(time.RFC3339)
		}
		return "off"
	case map[string]string:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			list = append(list, key+"="+v[key])
		}
	case []syscall.Signal:
		if v != nil && len(v) == 0 {
			return none
		}
		for _, sig := range v {
			list = append(list, strings.TrimPrefix(unix.SignalName(sig), "SIG"))
		}
	default:
		if v == Never || v == time.Duration(Never) {
			return "off"
		}
		return fmt.Sprint(v)
	}
	return strings.Join(list, ",")
}
