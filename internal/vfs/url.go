package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// A path may be the URL of a place in a bucket. It may have one slash after the scheme, because
// filepath.Join leaves only one of the two.
var urlStart = regexp.MustCompile(`^(?i)s3:[/\\]+`)

// S3 is the [FS.Kind] of a bucket.
const S3 = "s3"

// IsURL reports whether a path lies in a bucket.
func IsURL(name string) bool { return len(name) > 3 && name[2] == ':' && urlStart.MatchString(name) }

// SplitURL returns the bucket of a URL, and the clean key within it.
func SplitURL(url string) (bucket, key string, _ error) {
	bucket, key, _ = strings.Cut(filepath.ToSlash(urlStart.ReplaceAllString(url, "")), "/")
	switch {
	case !IsURL(url) || bucket == "":
		return "", "", fmt.Errorf("%s names no bucket, as in s3://bucket/run", url)
	case strings.ContainsAny(bucket, ":@") || strings.Contains(key, "X-Amz-"): // The text may hold a secret.
		return "", "", errors.New("a URL has the form s3://bucket/run; the server and the credentials go into AWS_ variables")
	}
	return bucket, path.Clean("/" + key)[1:], nil
}

func cleanURL(url string) (string, error) {
	bucket, key, err := SplitURL(url)
	if err != nil {
		return "", err
	}
	return "s3://" + path.Join(bucket, key), nil
}

// address matches the start of any URL, and of what is nearly one of a bucket.
var address = regexp.MustCompile(`^(?i)\s*([a-z][a-z0-9+.-]+://|s3:)`)

// CheckAddress refuses a name that looks like a URL and is none of a bucket.
func CheckAddress(name string) error {
	if start := address.FindString(name); start != "" && !IsURL(name) { // The rest may hold a password.
		return fmt.Errorf("%w: a store is named by a path or an s3:// URL, and not by %q; start a path with ./", errors.ErrUnsupported, start)
	}
	return nil
}

// Join is filepath.Join for a directory that may be a URL.
func Join(dir string, names ...string) string {
	rest := filepath.Join(names...)
	if IsURL(dir) {
		if url, err := cleanURL(dir + "/" + rest); err == nil {
			return url
		}
	}
	return filepath.Join(dir, rest)
}

// Dir is filepath.Dir for a clean path that may be a URL. Nothing lies above a bucket.
func Dir(name string) string {
	if IsURL(name) {
		return Join(name, "..")
	}
	return filepath.Dir(name)
}

// Buckets is the file system of all URLs. It is nil unless the program imports package s3.
var Buckets FS

// errNoBuckets is the error for a URL while Buckets is nil.
var errNoBuckets = fmt.Errorf(`%w: an s3:// URL needs the program to import _ "github.com/ckpt-go/ckpt/s3"`, errors.ErrUnsupported)

// Routed returns a file system that passes URLs to Buckets, and all other paths to local. While
// Buckets is nil, [Clean] refuses URLs.
func Routed(local FS) FS { return routed{local} }

type routed struct{ local FS }

func (r routed) of(path string) FS {
	if Buckets != nil && IsURL(path) {
		return Buckets
	}
	return r.local
}

func (r routed) Open(path string, mode Mode) (File, error) { return r.of(path).Open(path, mode) }
func (r routed) Mkdir(path string) error                   { return r.of(path).Mkdir(path) }
func (r routed) Rename(from, to string) error              { return r.of(to).Rename(from, to) }
func (r routed) Link(from, to string) error                { return r.of(to).Link(from, to) }
func (r routed) Remove(path string) error                  { return r.of(path).Remove(path) }
func (r routed) ReadDir(path string) ([]string, error)     { return r.of(path).ReadDir(path) }
func (r routed) Stat(path string) (fs.FileInfo, error)     { return r.of(path).Stat(path) }
func (r routed) Free(path string) (int64, error)           { return r.of(path).Free(path) }
func (r routed) Protect(dir string) error                  { return r.of(dir).Protect(dir) }
func (r routed) Whereabouts(dir string) (string, error)    { return r.of(dir).Whereabouts(dir) }
func (r routed) SyncDir(path string) error                 { return r.of(path).SyncDir(path) }
func (r routed) Refresh(path string)                       { r.of(path).Refresh(path) }
func (r routed) Kind(path string) string                   { return r.of(path).Kind(path) }
func (r routed) Probe(dir string) (Abilities, error)       { return r.of(dir).Probe(dir) }
