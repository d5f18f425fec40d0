package bench

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/tier/bucket"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
)

// bucketSpecs returns the contenders that Config.Bucket adds.
func (c Config) bucketSpecs() (all []spec) {
	if c.Bucket == "" {
		return nil
	}
	with := func(compress ckpt.Compression) ckpt.Options {
		return ckpt.Options{Layout: ckpt.LayoutNode, Compress: compress, Incremental: ckpt.Off}
	}
	for _, e := range []spec{
		librarySpec(spec{name: "s3", byDefault: true, restarts: true, reshapes: true}, with(ckpt.CompressAuto)),
		librarySpec(spec{name: "s3-none", restarts: true}, with(ckpt.CompressNone)),
		librarySpec(spec{name: "s3-async", background: true}, with(ckpt.CompressAuto)),
	} {
		open := e.open
		e.open = func(s environment) (contender, error) {
			s.dir = c.urlOf(s.dir)
			return open(s)
		}
		all = append(all, e)
	}
	if c.Rclone == "" {
		return all
	}
	return append(all, spec{name: "rclone", byDefault: true, restarts: true, open: func(s environment) (contender, error) {
		url := c.urlOf(s.dir)
		first := []int64{int64(s.world.Rank())}
		err := mpi.Bcast(s.node, first, 0)
		s.dir = filepath.Join(s.dir, fmt.Sprint("node", first[0]))
		return rclone{posix{environment: s}, c.Rclone, url}, errors.Join(err, os.MkdirAll(s.dir, 0o777))
	}})
}

// urlOf returns the place in the bucket that stands for a contender's directory.
func (c Config) urlOf(dir string) string {
	return vfs.Join(c.Bucket, filepath.Base(filepath.Dir(dir)), filepath.Base(dir))
}

func (c Config) validateBucket() error {
	if c.Bucket == "" {
		if c.Rclone != "" {
			return badConfig("rclone needs a bucket")
		}
		return nil
	}
	if _, err := vfs.Clean(c.Bucket); err != nil || !vfs.IsURL(c.Bucket) {
		return badConfig("the bucket: %v", cmp.Or(err, errors.New("it is no s3:// URL")))
	}
	return nil
}

// removeObjects deletes all objects under a URL.
func removeObjects(url string) error {
	name, key, err := vfs.SplitURL(url)
	if err != nil {
		return err
	}
	client, err := bucket.Dial(name)
	for folders := []string{key + "/"}; len(folders) > 0 && err == nil; folders = folders[1:] {
		var objects []bucket.Object
		objects, err = client.List(folders[0], 0)
		for i := 0; i < len(objects) && err == nil; i++ {
			if key := objects[i].Key; strings.HasSuffix(key, "/") && key != folders[0] {
				folders = append(folders, key)
			} else {
				err = client.Delete(key)
			}
		}
	}
	return err
}

// A copier is a contender that moves files. Writing those before a save and reading them after a
// restore are not timed.
type copier interface {
	writeFiles(step int) error
	readFiles(dst state, step int) error
}

// rclone is the contender that copies a file for each rank to the bucket and back, with one process
// on each node. It takes its tuning from the RCLONE_ variables.
type rclone struct {
	files        posix
	program, url string
}

func (r rclone) writeFiles(step int) error {
	return os.WriteFile(r.files.path(step), r.files.state.memory(), 0o666)
}

func (r rclone) readFiles(dst state, step int) error {
	return errors.Join(r.files.restore(nil, dst, step), os.Remove(r.files.path(step)))
}

func (r rclone) remote(step int) string {
	return vfs.Join(r.url, fmt.Sprint(step), filepath.Base(r.files.dir))
}

func (r rclone) copy(from, to string) error {
	if r.files.node.Rank() > 0 {
		return nil
	}
	args := []string{"copy", "--config", os.DevNull, "--s3-env-auth", "--s3-no-check-bucket", "--s3-provider", "AWS"}
	if endpoint := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")); endpoint != "" {
		args = append(args[:len(args)-1], "Minio", "--s3-endpoint", endpoint)
	}
	for _, place := range []string{from, to} {
		if rest, remote := strings.CutPrefix(place, "s3://"); remote {
			place = ":s3:" + rest
		}
		args = append(args, place)
	}
	if out, err := exec.Command(r.program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func (r rclone) save(step int) error { return r.copy(r.files.dir, r.remote(step)) }

func (r rclone) restore(_ *mpi.Comm, _ state, step int) error {
	return r.copy(r.remote(step), r.files.dir)
}

func (r rclone) cleanUp(step int) (map[measure]float64, error) {
	err := os.Remove(r.files.path(step))
	if r.files.node.Rank() == 0 {
		err = errors.Join(err, removeObjects(r.remote(step-1)))
	}
	return nil, err
}

func (rclone) wait() error  { return nil }
func (rclone) close() error { return nil }
