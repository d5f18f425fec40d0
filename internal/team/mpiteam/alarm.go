package mpiteam

import "time"

// This file brings the news of damaged data to every rank of the related teams, with
// plain MPI.
//
// Every call begins with a vote, and one that moves more data ends with another,
// so it fails on all ranks of its team or on none. Those ranks then leave their
// usual path, while others may await them in related teams. So each casts its next
// vote in all its teams at once, with the fault: the alarm. Whatever call the
// others make next meets the alarm in its first vote, and spreads it further.

// alarmPatience is how long Free waits for an alarm to be heard.
const alarmPatience = 2 * time.Second

// enter begins a call, and casts its first vote unless the alarm has taken its
// place. Unless it fails, leave must follow.
func (t *member) enter(values []int64) (v *vote, err error) {
	r := t.related
	r.mu.Lock()
	if t.err != nil {
		defer r.mu.Unlock()
		return nil, t.err
	}
	v = t.alarm
	if v == nil {
		v, err = startVote(t.comm, r.fault, values)
	}
	if err == nil {
		t.calls++
	}
	r.mu.Unlock()
	return v, r.check(err)
}

// leave ends a call, and returns its error.
func (t *member) leave(found fault, err error) error {
	r := t.related
	r.mu.Lock()
	t.calls--
	if found != 0 {
		err, r.fault = found.err(), max(r.fault, found)
	}
	if t.err == nil {
		t.err = err
	}
	r.soundAlarm()
	r.mu.Unlock()
	if found == 0 {
		return r.check(err)
	}
	return err
}

// soundAlarm casts the alarm, if there is a fault, in each team that is yet to
// hear of it and is between calls. The caller holds the lock.
func (r *relatedTeams) soundAlarm() {
	if r.fault == 0 {
		return
	}
	for t := range r.teams {
		if t.calls == 0 && t.alarm == nil && t.err == nil {
			t.alarm, t.err = startVote(t.comm, r.fault, nil)
		}
	}
}

// call votes on values and then, if it is not nil, runs transfer. That may end
// with a verdict.
func (t *member) call(name string, values []int64, transfer func() (fault, error)) error {
	defer t.watch(name)()
	v, err := t.enter(values)
	if err != nil {
		return err
	}
	found, err := v.count(values)
	if found == 0 && err == nil && transfer != nil {
		found, err = transfer()
	}
	return t.leave(found, err)
}

// verdict shares what each rank's check has found, and votes on values.
func (t *member) verdict(found fault, values ...int64) (fault, error) {
	v, err := startVote(t.comm, found, values)
	if err != nil {
		return 0, err
	}
	return v.count(values)
}

// settled reports whether no alarm is under way in a team that is being freed.
// It waits only briefly, since the other ranks may have freed the team unalarmed.
func (t *member) settled() bool {
	for began := time.Now(); t.alarm != nil && t.err == nil; pause(time.Since(began), false) {
		if done, _ := t.alarm.request.Test(); done || time.Since(began) > alarmPatience {
			return done
		}
	}
	return true
}
