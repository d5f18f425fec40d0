package bench

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt/mpi"
)

// A worker is an MPI job that runs for a whole comparison, and sleeps while the other peers take
// their turns. When it is ready, it replies with a JSON object. It then answers each line on its
// standard input with the samples of one round, and ends when that input ends. Each reply is one
// line that starts with replyMark, which distinguishes it from the launcher's own output.
const replyMark = "ckbench-reply "

// Serve is like [Run], but [Compare] tells it when to run each round, through rank 0's in and out.
// It is collective.
func Serve(ctx context.Context, world *mpi.Comm, in io.Reader, out, progress io.Writer) error {
	lines := bufio.NewScanner(in)
	line, err := nextLine(world, lines)
	if err != nil {
		return err
	}
	var c Config
	if err := json.Unmarshal(line, &c); err != nil {
		return badConfig("reading the configuration: %v", err)
	}
	return withJob(ctx, world, c, progress, func(j *job) error {
		var answer any = j.header
		for round := 0; ; round++ {
			if err := j.once(world, func() error { return writeLine(out, replyMark, answer) }); err != nil {
				return err
			}
			if line, err := nextLine(world, lines); err != nil || len(line) == 0 {
				return err
			}
			if answer, err = j.round(round); err != nil {
				return err
			}
		}
	})
}

// nextLine returns the next line of rank 0's input on every rank, or an empty line at the end of
// the input. While they wait, the other ranks poll too seldom to disturb another peer's
// measurement. It is collective.
func nextLine(world *mpi.Comm, lines *bufio.Scanner) ([]byte, error) {
	var line []byte
	if world.Rank() == 0 && lines.Scan() {
		line = lines.Bytes()
	}
	arrived, err := world.Ibarrier()
	for done := false; err == nil && !done; time.Sleep(20 * time.Millisecond) {
		done, err = arrived.Test()
	}
	if err != nil {
		return nil, err
	}
	return broadcast(world, line, 0)
}

func writeLine(w io.Writer, mark string, v any) error {
	text, err := json.Marshal(v)
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", mark, text)
	}
	return err
}

// A worker value controls such a job from the process that has launched it.
type worker struct {
	name  string
	cmd   *exec.Cmd
	in    io.WriteCloser
	lines *bufio.Scanner
}

func startWorker(ctx context.Context, name string, argv []string, stderr io.Writer) (*worker, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stderr = stderr
	// A launcher that is killed outright leaves its ranks running.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(out)
	lines.Buffer(nil, 1<<24)
	return &worker{name: name, cmd: cmd, in: in, lines: lines}, cmd.Start()
}

// ask sends a line and decodes the reply into answer.
func (p *worker) ask(question, answer any) error {
	if err := writeLine(p.in, "", question); err != nil {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	return p.reply(answer)
}

func (p *worker) reply(answer any) error {
	for p.lines.Scan() {
		if text, ok := bytes.CutPrefix(p.lines.Bytes(), []byte(replyMark)); ok {
			return json.Unmarshal(text, answer)
		}
		_, _ = fmt.Fprintln(p.cmd.Stderr, p.lines.Text()) // This line comes from the launcher.
	}
	return errors.Join(fmt.Errorf("%s ended early", p.name), p.lines.Err())
}

func (p *worker) round(round int) (samples []sample, err error) {
	err = p.ask(round, &samples)
	return samples, err
}

// close ends the job. Its error holds the job's [exec.ExitError].
func (p *worker) close() error {
	if err := errors.Join(p.in.Close(), p.cmd.Wait()); err != nil {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	return nil
}
