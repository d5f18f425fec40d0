package simteam

import (
	"fmt"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"github.com/ckpt-go/ckpt/internal/team"
)

// A Rank is to one process of a job what testing.T is to a test. It lasts for one
// call of [Job.Run].
type Rank struct {
	// ID is the rank that the process had when the job started.
	ID   int
	Host string
	// World holds the ranks that were alive when this Run began. It need not be freed.
	World team.Team

	job     *Job
	process *process
	made    int // the number of calls of NewTeam
}

func (r *Rank) run(body func(*Rank)) {
	defer func() {
		problem := recover()
		j, p := r.job, r.process
		j.mu.Lock()
		defer j.mu.Unlock()
		switch {
		case problem != nil:
			_ = j.misuse("rank %d: panic: %v", r.ID, problem) // Run reports it
		case p.inside != "" && !p.dead:
			_ = j.abort("rank %d is still in %s when its program returns, and is not Concurrent", r.ID, p.inside) // Run reports it
		}
		p.running = false
		p.progress.Add(1)
	}()
	body(r)
}

// NewTeam returns a team of the living ranks that is related to no other, as
// mpiteam.New does. After a death it is therefore the team of the survivors. It is
// collective, and the team must be freed.
func (r *Rank) NewTeam() team.Team {
	j := r.job
	j.mu.Lock()
	defer j.mu.Unlock()
	if r.made == len(j.made) {
		j.made = append(j.made, j.newRootComm())
	}
	c := j.made[r.made]
	r.made++
	if r.process.dead {
		c = j.newComm("a dead rank's team", []*process{r.process})
		c.root, c.failed = c, true
	}
	return c.join(r.process)
}

// Barrier waits for all ranks of World, and calls Fatalf if one has died. It is
// collective.
func (r *Rank) Barrier() {
	if err := r.World.Allreduce(nil, team.Max); err != nil {
		r.fail(true, err.Error())
	}
}

// Dead reports whether this rank has died. It is local.
func (r *Rank) Dead() bool { return r.job.Dead(r.ID) }

// Errorf fails the test once this Run has ended. It is local.
func (r *Rank) Errorf(format string, args ...any) { r.fail(false, fmt.Sprintf(format, args...)) }

// Fatalf fails the test, ends the calling goroutine and makes every collective of
// the job fail. On a dead rank it only ends the goroutine. It is local.
func (r *Rank) Fatalf(format string, args ...any) { r.fail(true, fmt.Sprintf(format, args...)) }

// Check is like Fatalf, unless err is nil. It is local.
func (r *Rank) Check(err error) {
	if err != nil {
		r.fail(true, err.Error())
	}
}

func (r *Rank) fail(fatal bool, message string) {
	_, file, line, _ := runtime.Caller(2)
	message = fmt.Sprintf("rank %d: %s:%d: %s", r.ID, filepath.Base(file), line, message)
	j := r.job
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case r.process.dead || j.aborted:
	case fatal:
		_ = j.abort("%s\n%s", message, debug.Stack()) // Run reports it
	default:
		j.failures = append(j.failures, message)
	}
	if fatal {
		runtime.Goexit()
	}
}
