package setup

import (
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/vars"
)

// raise sends the process a signal, and returns once every listener has been given it.
func raise(sig syscall.Signal) {
	arrived := make(chan os.Signal, 1)
	signal.Notify(arrived, sig)
	defer signal.Stop(arrived)
	_ = syscall.Kill(os.Getpid(), sig)
	<-arrived
}

func TestSignalDuringOpenStopsTheFirstTick(t *testing.T) {
	p := ThisProcess(team.Solo, slog.New(slog.DiscardHandler))
	warn := sync.OnceFunc(func() { raise(syscall.SIGUSR1) })
	p.FS = faultfs.Wrap(memfs.New(nil).Process("n1"), func(_ *faultfs.Op, run func() error) error {
		warn()
		return run()
	})
	e, err := Open(p, "/run", Options{})
	if err != nil {
		t.Fatal(err)
	}
	stop, err := e.Tick(1, func() []vars.Var { return nil })
	if !stop || err != nil || e.Stopped() != engine.StopSignal {
		t.Errorf("Tick returned %v and %v, for the reason %v", stop, err, e.Stopped())
	}
	if err := e.Close(); err != nil {
		t.Error(err)
	}
}
