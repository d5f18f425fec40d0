// Package bucket is the tier that keeps checkpoints in an object store. It links no client
// library: package s3 registers one.
//
// A store has the same names as in a directory, so [FS] can show it to all code that reads one. But
// a bucket has no rename, so a checkpoint's objects lie under ckpt-N/ from the start, and two small
// objects beside them, its markers, tell its state:
//
//	reserve   put ckpt-N.partial
//	write     each leader uploads ckpt-N/node-L.N.dat
//	commit    put ckpt-N/manifest.json, and then delete ckpt-N.partial
//	retire    put ckpt-N.pruned
//	erase     delete the objects that no checkpoint refers to, and last ckpt-N.pruned
//
// Every put but that of ckpt-N.pruned has the condition that the object does not exist. Objects
// without a marker are a committed checkpoint, so one that has lost its manifest is known to be damaged.
package bucket

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"time"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Client makes requests to one bucket. Its methods are safe for concurrent use, and take a
// bounded time. They retry what may pass, so a request can take effect and yet fail.
//
// A missing object is fs.ErrNotExist, and nothing else is: least of all a missing bucket.
type Client interface {
	// Put stores an object, or returns ErrCondition.
	Put(key string, data []byte, o PutOptions) (version string, _ error)
	// Head describes an object.
	Head(key string) (Object, error)
	// Get returns an object of at most limit bytes, or else vfs.ErrTooLarge.
	Get(key string, limit int64) ([]byte, Object, error)
	// Read fills dst from an offset on, as far as the object goes.
	Read(key string, dst []byte, offset int64) (int, error)
	// List returns the objects and folders that have a prefix and no slash after it, except at the end of
	// a folder. They have a Key and a Size. A positive limit allows it to stop after so many.
	List(prefix string, limit int) ([]Object, error)
	// Delete removes an object, if it exists.
	Delete(key string) error

	// BeginUpload starts an object that is sent in parts.
	BeginUpload(key, owner string) (id string, _ error)
	// UploadPart sends one part. Their numbers start at 1.
	UploadPart(key, id string, number int, data []byte) (Part, error)
	// CompleteUpload creates the object, or returns ErrCondition if it exists.
	CompleteUpload(key, id string, parts []Part) error
	// AbortUploads drops the unfinished uploads whose keys have a prefix, and counts them. Some
	// servers find them only by a whole key.
	AbortUploads(prefix string) (int, error)

	// Server returns the address of the server.
	Server() string
}

// ErrCondition says that the condition of a request did not hold.
var ErrCondition = errors.New("the object is not as it was expected to be")

// An Object describes an object, or a folder if its key ends with a slash.
type Object struct {
	Key     string
	Size    int64
	Version string        // changes with the contents
	Owner   string        // as it was put
	Age     time.Duration // by the server's clock, or 0 if that is not known; only Get sets it
}

// PutOptions are the condition of a put, and the object's owner.
type PutOptions struct {
	IfAbsent  bool
	IfVersion string
	Owner     string
}

// A Part is what a server needs to know of an uploaded part.
type Part struct {
	Number            int
	Version, Checksum string
}

// A Dialer returns the client of a bucket, without making a request.
type Dialer func(bucket string) (Client, error)

// Dial is the Dialer that [Register] was given.
var Dial Dialer

// Register lets all stores and readers of the program take URLs.
func Register(dial Dialer) { Dial, vfs.Buckets = dial, FS{dial} }

// create puts an object that must not exist, or else returns fs.ErrExist.
func create(c Client, key string, data []byte) error {
	_, err := replace(c, key, data, "")
	return err
}

// replace puts an object that must have a version, or not exist if that is empty. Otherwise it returns fs.ErrExist.
func replace(c Client, key string, data []byte, old string) (version string, _ error) {
	owner := rand.Text()
	version, err := c.Put(key, data, PutOptions{IfAbsent: old == "", IfVersion: old, Owner: owner})
	if err != nil {
		return settle(c, key, owner, old, err)
	}
	return version, nil
}

// settle returns the outcome of a failed request that was to replace an old version of an object. If the
// reply to a first try was lost, the second has failed only because the first has succeeded.
func settle(c Client, key, owner, old string, err error) (version string, _ error) {
	o, headErr := c.Head(key)
	switch {
	case headErr == nil && o.Owner == owner:
		return o.Version, nil
	case headErr == nil && o.Version != old:
		return "", &fs.PathError{Op: "create", Path: key, Err: fs.ErrExist}
	}
	return "", err
}
