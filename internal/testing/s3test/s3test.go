// Package s3test gives tests buckets on the MinIO server of scripts/with-minio.sh. That script
// sets the AWS_ variables, which child processes and the ranks of mpitest inherit.
package s3test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/ckpt-go/ckpt/internal/vfs"
	_ "github.com/ckpt-go/ckpt/s3" // so that vfs.Default takes URLs
)

// The server's URL, which is empty if there is none, and its secret key.
var (
	Endpoint = os.Getenv("S3TEST_ENDPOINT")
	Secret   = os.Getenv("AWS_SECRET_ACCESS_KEY")
)

var (
	ctx     = context.Background()
	options = minio.Options{Creds: credentials.NewStaticV4(os.Getenv("AWS_ACCESS_KEY_ID"), Secret, ""), Region: os.Getenv("AWS_REGION")}
	// connect gives a client that shares no code with the library's, and passes through no proxy.
	connect = sync.OnceValues(func() (*minio.Core, error) { return minio.NewCore(strings.TrimPrefix(Endpoint, "http://"), &options) })
)

// Without a server, any URL must fail at once, or a test could reach Amazon or the machine's metadata service.
func init() {
	if Endpoint == "" {
		_ = os.Setenv("AWS_ENDPOINT_URL_S3", "none") // The name is valid.
	}
}

// Need skips the test unless there is a server.
func Need(t testing.TB) {
	t.Helper()
	if name, _, _ := strings.Cut(t.Name(), "/"); !strings.Contains(name, "Bucket") && !strings.Contains(name, "S3") {
		t.Fatal("s3test: make test-s3 runs only the tests with Bucket or S3 in their names")
	}
	if Endpoint == "" {
		t.Skip("it needs MinIO; make test-s3 runs it")
	}
}

// URL returns the URL of a store in a new bucket, which ends with the test. It calls Need.
func URL(t testing.TB) string {
	t.Helper()
	Need(t)
	c, err := connect()
	check(t, err)
	name := "test-" + strings.ToLower(rand.Text()[:12])
	check(t, c.MakeBucket(ctx, name, minio.MakeBucketOptions{}))
	t.Cleanup(func() { check(t, c.RemoveBucketWithOptions(ctx, name, minio.RemoveBucketOptions{ForceDelete: true})) })
	return "s3://" + name + "/run"
}

func locate(t testing.TB, url string) (_ *minio.Core, bucket, key string) {
	t.Helper()
	Need(t)
	c, err := connect()
	check(t, err)
	bucket, key, err = vfs.SplitURL(url)
	check(t, err)
	return c, bucket, key
}

// Keys returns the names of all objects below a URL, relative to it and in order.
func Keys(t testing.TB, url string) (names []string) {
	t.Helper()
	c, bucket, key := locate(t, url)
	prefix := strings.TrimPrefix(key+"/", "/")
	for o := range c.ListObjectsIter(ctx, bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		check(t, o.Err)
		names = append(names, strings.TrimPrefix(o.Key, prefix))
	}
	return names
}

// Unfinished returns the keys of the uploads in a URL's bucket that are neither complete nor aborted.
func Unfinished(t testing.TB, url string) (keys []string) {
	t.Helper()
	c, bucket, _ := locate(t, url)
	page, err := c.ListMultipartUploads(ctx, bucket, "", "", "", "", 1000)
	check(t, err)
	for _, u := range page.Uploads {
		// Without a prefix, MinIO lists the uploads of all buckets.
		if _, err := c.ListObjectParts(ctx, bucket, u.Key, u.UploadID, 0, 1); minio.ToErrorResponse(err).Code != minio.NoSuchUpload {
			check(t, err)
			keys = append(keys, u.Key)
		}
	}
	return keys
}

// Get returns the object at a URL.
func Get(t testing.TB, url string) []byte {
	t.Helper()
	c, bucket, key := locate(t, url)
	body, _, _, err := c.GetObject(ctx, bucket, key, minio.GetObjectOptions{})
	check(t, err)
	data, err := io.ReadAll(body)
	check(t, errors.Join(err, body.Close()))
	return data
}

// Put creates or replaces the object at a URL.
func Put(t testing.TB, url string, data []byte) {
	t.Helper()
	c, bucket, key := locate(t, url)
	_, err := c.PutObject(ctx, bucket, key, bytes.NewReader(data), int64(len(data)), "", "", minio.PutObjectOptions{DisableContentSha256: true})
	check(t, err)
}

// Delete removes the object at a URL.
func Delete(t testing.TB, url string) {
	t.Helper()
	c, bucket, key := locate(t, url)
	check(t, c.RemoveObject(ctx, bucket, key, minio.RemoveObjectOptions{}))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("s3test: %v", err)
	}
}
