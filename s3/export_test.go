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

// Hurry shortens the waits of the clients that a test is yet to make.
func Hurry(t testing.TB, stall, patience time.Duration) {
	old := defaultTiming
	t.Cleanup(func() { defaultTiming = old })
	defaultTiming = timing{
		stall: stall, patience: patience, firstPatience: patience, respite: Respite,
		firstPause: time.Millisecond, longestPause: 8 * time.Millisecond,
	}
}
