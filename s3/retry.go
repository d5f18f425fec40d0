package s3

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/ckpt-go/ckpt/internal/tier/bucket"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

type timing struct {
	// stall is how long a request may make no progress.
	stall time.Duration
	// A request is tried again for up to patience. A server that has never answered is more likely a
	// mistake than an outage, and gets less.
	patience, firstPatience time.Duration
	// After a request has given up, the others fail at once for so long. A failed save would otherwise
	// wait again for each request with which it clears up.
	respite time.Duration

	firstPause, longestPause time.Duration
}

var defaultTiming = timing{
	stall: 20 * time.Second, patience: 45 * time.Second, firstPatience: 5 * time.Second, respite: 2 * time.Second,
	firstPause: 25 * time.Millisecond, longestPause: 4 * time.Second,
}

// A retrier repeats the requests to one server, and explains their failures.
type retrier struct {
	timing
	server   string
	creds    *credentials.Credentials
	attempts int

	answering atomic.Bool // the server has answered since a request last gave up
	gaveUp    atomic.Pointer[outage]
}

type outage struct {
	err  error
	when time.Time
}

// do makes a request until it succeeds, fails for good, or runs out of patience.
func (r *retrier) do(request func() error) error {
	if o := r.gaveUp.Load(); o != nil && time.Since(o.when) < r.respite {
		return o.err
	}
	began, limit := time.Now(), r.firstPatience
	if r.answering.Load() {
		limit = r.patience
	}
	for attempt, pause := 1, r.firstPause; ; attempt, pause = attempt+1, min(2*pause, r.longestPause) {
		err := request()
		if _, refused := errors.AsType[minio.ErrorResponse](err); refused || err == nil {
			r.answering.Store(true)
			limit = r.patience
		}
		if err == nil || !mayPass(err) || attempt == r.attempts {
			return r.explain(err)
		}
		if time.Since(began) > limit {
			err = fmt.Errorf("gave up after %d tries in %v: %w", attempt, time.Since(began).Round(time.Second), r.explain(err))
			r.answering.Store(false)
			r.gaveUp.Store(&outage{err, time.Now()})
			return err
		}
		time.Sleep(pause/2 + rand.N(pause/2)) // Ranks that were refused together must not return together.
	}
}

// mayPass reports whether another try may succeed.
func mayPass(err error) bool {
	reply, answered := errors.AsType[minio.ErrorResponse](err)
	if !answered {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		return !untrusted && !errors.Is(err, vfs.ErrTooLarge) && !errors.Is(err, http.ErrSchemeMismatch)
	}
	switch reply.StatusCode {
	case http.StatusNotFound:
		return !fromS3(reply)
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway,
		http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	// The first two can come in the body of a success, and the last three are for data damaged on its way.
	return slices.Contains([]string{
		"InternalError", "SlowDown", "RequestTimeout", "ConditionalRequestConflict", "OperationAborted",
		"IncompleteBody", "BadDigest", "XAmzContentChecksumMismatch",
	}, reply.Code)
}

// fromS3 reports whether a reply is the server's own. A gateway in front of it may answer 404 while
// the server restarts, which must not make a checkpoint look damaged.
func fromS3(reply minio.ErrorResponse) bool {
	return reply.RequestID != "" || reply.XMLName.Local != ""
}

// explain turns the error of a request into one that bucket.Client promises. It keeps only the text
// of any other, so that no cause can be taken for a missing file, and takes all secrets out of that.
func (r *retrier) explain(err error) error {
	if err == nil || errors.Is(err, vfs.ErrTooLarge) {
		return err
	}
	reply, answered := errors.AsType[minio.ErrorResponse](err)
	switch {
	case reply.StatusCode == http.StatusNotFound && !fromS3(reply):
		err, answered = errors.New("404 from something that is no S3 server"), false
	case reply.Code == minio.NoSuchKey:
		return fs.ErrNotExist
	case reply.StatusCode == http.StatusPreconditionFailed:
		return bucket.ErrCondition
	}
	text := err.Error()
	if answered {
		text = fmt.Sprintf("%s (%d): %s", reply.Code, reply.StatusCode, text)
	}
	creds, _ := r.creds.GetWithContext(nil) // They are at hand, if there are any.
	for _, secret := range []string{creds.SecretAccessKey, creds.SessionToken} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[secret]")
		}
	}
	failure := &serverError{fmt.Sprintf("%s: %.500q", r.server, text), reply.StatusCode == http.StatusForbidden}
	if failure.denied && creds.AccessKeyID == "" {
		failure.text += "; no credentials were found, so set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
	}
	return failure
}

type serverError struct {
	text   string
	denied bool
}

func (e *serverError) Error() string        { return e.text }
func (e *serverError) Is(target error) bool { return e.denied && target == fs.ErrPermission }
