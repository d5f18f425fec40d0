package languages

import "testing"

const velocDirs = "scratch = /dev/shm/veloc\npersistent = persistent\n"

func newVeloCRun(t *testing.T, settings string) *portedRun {
	r := newPortedRun(t, "veloc", "persistent/solver", "SIDE=left")
	r.write("veloc.cfg", velocDirs+settings)
	return r
}

// Each job has a new /dev/shm, so it restarts from the persistent directory.
func TestVeloCSurvivesMishaps(t *testing.T) {
	newVeloCRun(t, "mode = sync\nmax_versions = 2\n").survivesMishaps()
}

func TestVeloCScratchSurvivesALostNode(t *testing.T) {
	r := newVeloCRun(t, "")
	r.write("veloc.cfg", "persistent = persistent\npersistent_interval = -1\nscratch = "+r.onDisks(3))
	r.killAt(4)
	r.expectCheckpoints()
	r.loseNode("n2")
	r.solve(3, 5)
	r.expectCheckpoints(5)
}

func TestVeloCCalls(t *testing.T) {
	t.Run("versions", func(t *testing.T) { newVeloCRun(t, "ec_interval = -1").calls("versions", "has no version 25") })
	t.Run("regions", func(t *testing.T) {
		newVeloCRun(t, "").calls("regions", "region -8 is too small: it has 9 bytes, and the checkpoint has 10", "not saving",
			"has region -7, which is not protected", "has no region 5", "going on with redundancy=none")
	})
	t.Run("files", func(t *testing.T) { newVeloCRun(t, "").calls("files", `"files/other" is not among the files`) })
	t.Run("full", func(t *testing.T) { newVeloCRun(t, "").calls("full", "no room for the program's files") })
	t.Run("misuse", func(t *testing.T) {
		newVeloCRun(t, "").calls("misuse", "call MPI_Init first", "not initialized", "different names or versions", "without a slash",
			"VELOC_Cleanup(m): ckpt does not support", "cannot save region 1", "its VELOC_Mem_protect has failed", "no rank has protected")
	})
	t.Run("settings", func(t *testing.T) {
		r := newVeloCRun(t, "")
		r.write("messy.cfg", "\ufeff; Written on Windows\r\n[veloc]\r\n\r\n Scratch=/dev/shm/$SIDE  ; fast\r\npersistent\t= \"my #1 run\"\r\n"+
			"MODE : Sync # wait\r\nmax_versions = '2'\r\nchksum = true\r\naxl_type = native")
		r.write("timed.cfg", velocDirs+"persistent = timed\npersistent_interval = 1\n")
		r.write("partial.cfg", "scratch = /dev/shm\n")
		r.write("mode.cfg", velocDirs+"mode = fast\n")
		r.write("count.cfg", velocDirs+"max_versions = 2.5\n")
		r.write("syntax.cfg", velocDirs+"mode sync\n")
		r.calls("settings", "ignoring axl_type=native", "missing.cfg: No such file", "Is a directory", "must set both scratch and persistent",
			"mode=fast: want one of async, sync", "max_versions=2.5: want a whole number", "syntax.cfg:3: want NAME=VALUE")
	})
}
