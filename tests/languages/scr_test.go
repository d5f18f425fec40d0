package languages

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestSCRSurvivesMishaps(t *testing.T) {
	newPortedRun(t, "scr", ".", "SCR_PREFIX_SIZE=2").survivesMishaps()
}

func TestSCRFallsBackFromInvalidRestarts(t *testing.T) {
	r := newPortedRun(t, "scr", ".")
	r.solve(0, 3)
	r.solve(1, 1, "REJECT_FROM=2")
	r.expectOutput(r.solve(0, 2, "REJECT_FROM=1", "SCR_PREFIX_SIZE=1"), "prunes none")
	r.expectCheckpoints(1, 2, 3, 4, 5)
}

func TestSCRCacheSurvivesLostNodes(t *testing.T) {
	r := newPortedRun(t, "scr", ".")
	r.write(".scrconf", "SCR_CACHE_BYPASS=0\nSCR_FLUSH=2\nSCR_CACHE_BASE="+r.onDisks(3))
	r.killAt(4)
	r.expectCheckpoints(2)
	r.loseNode("n2")
	r.expectOutput(r.killAt(6), "starting after step 3\n")
	r.expectCheckpoints(2, 4)
	r.loseNode("n1")
	r.loseNode("n3")
	r.solve(4, 5)
}

func TestSCRShouldExit(t *testing.T) {
	r := newPortedRun(t, "scr", ".", "SCR_CHECKPOINT_INTERVAL=1000")
	stopAt := func(from, step int, env string, ask func(*mpitest.Job)) {
		job := r.start(100, env)
		job.WaitLine("waiting")
		ask(job)
		r.write("proceed", "")
		r.finish(job, from, step)
		check(t, os.Remove(filepath.Join(r.dir, "proceed")))
	}
	stopAt(0, 50, "WAIT_AT=50", func(job *mpitest.Job) {
		job.Signal(1, syscall.SIGUSR1)
		time.Sleep(200 * time.Millisecond)
	})
	stopAt(50, 70, "WAIT_AT=70", func(*mpitest.Job) {
		run(t, nil, mpitest.Build(t, "github.com/ckpt-go/ckpt/cmd/ckpt"), "halt", r.dir)
		time.Sleep(time.Second) // The job looks twice a second.
	})
	if _, err := os.Stat(filepath.Join(r.store, "ckpt.halt")); err == nil {
		t.Error("the request would halt the next job too")
	}
	r.solve(70, 100)
}

func TestSCRCalls(t *testing.T) {
	for _, bypass := range []string{"0", "1"} {
		t.Run("outputs,bypass="+bypass, func(t *testing.T) {
			r := newPortedRun(t, "scr", "prefix", "SCR_CACHE_BYPASS="+bypass, "SCR_FLUSH_ASYNC=1")
			r.calls("outputs", "the dataset plot is not valid on every rank")
			if kept, _ := filepath.Glob(r.store + "/ckpt-????????"); len(kept) != 1 {
				t.Errorf("SCR_PREFIX_SIZE is 1, but the store has %q", kept)
			}
		})
		t.Run("restarts,bypass="+bypass, func(t *testing.T) {
			newPortedRun(t, "scr", ".", "SCR_CACHE_BYPASS="+bypass, "SCR_CACHE_SIZE=5").calls("restarts",
				"twice.1 could be d/twice.1 or e/twice.1", "has no file elsewhere/only.0", "there is no checkpoint never")
		})
	}
	t.Run("shared", func(t *testing.T) { newPortedRun(t, "scr", ".").calls("shared") })
	t.Run("full", func(t *testing.T) {
		newPortedRun(t, "scr", ".", "SCR_COPY_TYPE=RS").calls("full", "no room for the program's files", "going on with redundancy=xor")
	})
	t.Run("stops", func(t *testing.T) { newPortedRun(t, "scr", ".").calls("stops") })
	t.Run("misuse", func(t *testing.T) {
		newPortedRun(t, "scr", ".").calls("misuse", "call MPI_Init first", "not initialized", "has no effect after SCR_Init",
			"SCR_Delete(x): ckpt does not support", "different names or flags", "unwritten was routed, but not written", "ckpt uses that name")
	})
	t.Run("settings", func(t *testing.T) {
		r := newPortedRun(t, "scr", ".", "SIDE=left")
		r.write("my run/.scrconf", "\ufeff# Written on Windows\r\n\r\n  scr_checkpoint_interval =\t\"3\"  # often\r\n"+
			"SCR_CACHE_BYPASS=No#cache\r\nSCR_Copy_Type=file\r\nckpt=0 type=single STORE='/dev/shm/${SIDE} right'\r\n"+
			"CKPT=1 INTERVAL=4\r\nSCR_FLUSH_WIDTH=8")
		r.write("bad.conf", "SCR_FLUSH=1\nSCR_DEBUG 1\n")
		r.calls("settings", "ignoring SCR_FLUSH_WIDTH=8", "ignoring CKPT:1 INTERVAL=4", "SCR_FLUSH=often: want a whole number",
			"want one of SINGLE, PARTNER, XOR, RS", "$NOT_SET is not set", "SCR_PREFIX_SIZE=-1", "missing.conf: No such file",
			"bad.conf:2: want NAME=VALUE", "does not support SCR_PREFIX_PURGE", "SCR_ENABLE is 0", "found: SCR_PREFIX=two words")
	})
}
