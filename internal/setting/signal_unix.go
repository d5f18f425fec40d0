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
		name = clean(name)
		if number, err := Int(name); err == nil {
			name = unix.SignalName(syscall.Signal(number))
		}
		signals = append(signals, unix.SignalNum("SIG"+strings.TrimPrefix(name, "SIG")))
	}
	return signals, nil
}

// Catchable reports whether a program can use all of the signals as a request to stop. SIGURG and
// SIGPROF are excluded because the Go runtime uses them.
func Catchable(signals []syscall.Signal) bool {
	return !slices.ContainsFunc(signals, func(s syscall.Signal) bool {
		return s <= 0 || slices.Contains([]syscall.Signal{unix.SIGKILL, unix.SIGSTOP, unix.SIGURG, unix.SIGPROF}, s)
	})
}
