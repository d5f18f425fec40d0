//go:build unix

package setting

import (
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Signals parses names such as USR1 or SIGTERM, or numbers, separated by commas
// or spaces.
func Signals(text string) (signals []syscall.Signal, _ error) {
	for name := range strings.FieldsSeq(strings.ReplaceAll(strings.ToUpper(text), ",", " ")) {
		name = Clean(name)
		if number, err := Int(name); err == nil {
			name = unix.SignalName(syscall.Signal(number))
		}
		signals = append(signals, unix.SignalNum("SIG"+strings.TrimPrefix(name, "SIG")))
	}
	return signals, nil
}

// Catchable accepts signals that a program can take as a request. Go itself uses
// SIGURG and SIGPROF.
func Catchable(signals []syscall.Signal) bool {
	return !slices.ContainsFunc(signals, func(s syscall.Signal) bool {
		return s <= 0 || slices.Contains([]syscall.Signal{unix.SIGKILL, unix.SIGSTOP, unix.SIGURG, unix.SIGPROF}, s)
	})
}
