// Package brood runs a command so that all of its descendants can be ended, and no other process.
//
// A process group will not do, because mpirun's ranks leave it. Nor can the caller be their
// subreaper, because it may have other children, such as the tee of 2> >(tee log). So each command
// gets a keeper: a second copy of the running program, which adopts the command's orphans. The keeper
// ends them all when the command ends or its standard input closes, and so even if the caller is killed.
package brood

// An Exit is how a command has ended.
type Exit struct {
	Status int // as a shell reports it
	// Leftovers counts the processes that were still running when the command ended by itself.
	Leftovers int
	// Survivors are the processes that even SIGKILL did not end.
	Survivors []int
}
