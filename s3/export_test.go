package s3

import (
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
)

// The library pauses by itself after a failure, even where it does not try again.
func init() { minio.DefaultRetryUnit = time.Microsecond }

// Respite is how long requests fail at once after one has given up, once a test has called Hurry.
const Respite = 20 * time.Millisecond

// Forget drops the clients. A new proxy may have the port of an old one, whose connections are dead.
func Forget() { clients.Clear() }

// Hurry shortens the waits of the clients until the test ends.
func Hurry(t testing.TB, stall, patience time.Duration) {
	Forget()
	old := defaultTiming
	t.Cleanup(func() { defaultTiming = old })
	defaultTiming = timing{
		stall: stall, patience: patience, firstPatience: patience, respite: Respite,
		firstPause: time.Millisecond, longestPause: 8 * time.Millisecond,
	}
}
