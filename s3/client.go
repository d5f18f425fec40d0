package s3

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/ckpt-go/ckpt/internal/tier/bucket"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A client implements bucket.Client.
type client struct {
	core   *minio.Core
	bucket string
	retrier
}

const (
	ownerHeader    = "X-Amz-Meta-Ckpt-Owner"
	checksumHeader = "X-Amz-Checksum-Crc32c"
)

// ctx never ends. The transport and the retrier bound the time of a request.
var ctx = context.Background()

// checksum lets the server refuse data that was damaged on its way. It takes the place of a signed
// hash of the data, which would cost more time than sending that.
func checksum(data []byte) string {
	sum := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum))
}

func (c *client) Server() string { return c.server }

func (c *client) Put(key string, data []byte, o bucket.PutOptions) (version string, _ error) {
	opts := minio.PutObjectOptions{DisableContentSha256: true, UserMetadata: map[string]string{checksumHeader: checksum(data)}}
	if o.Owner != "" {
		opts.UserMetadata[ownerHeader] = o.Owner
	}
	if o.IfAbsent {
		opts.SetMatchETagExcept("*")
	}
	if o.IfVersion != "" {
		opts.SetMatchETag(o.IfVersion)
	}
	err := c.do(func() error {
		info, err := c.core.PutObject(ctx, c.bucket, key, bytes.NewReader(data), int64(len(data)), "", "", opts)
		version = info.ETag
		return err
	})
	return version, err
}

func objectOf(info *minio.ObjectInfo) bucket.Object {
	return bucket.Object{Key: info.Key, Size: info.Size, Version: info.ETag, Owner: info.Metadata.Get(ownerHeader)}
}

func (c *client) Head(key string) (o bucket.Object, _ error) {
	err := c.do(func() error {
		info, err := c.core.StatObject(ctx, c.bucket, key, minio.StatObjectOptions{})
		o = objectOf(&info)
		return err
	})
	return o, err
}

func (c *client) Get(key string, limit int64) (data []byte, o bucket.Object, _ error) {
	err := c.do(func() error {
		body, info, header, err := c.core.GetObject(ctx, c.bucket, key, minio.GetObjectOptions{})
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		o = objectOf(&info)
		if now, err := http.ParseTime(header.Get("Date")); err == nil {
			o.Age = max(now.Sub(info.LastModified)-time.Second, 0) // Both are in whole seconds.
		}
		data, err = io.ReadAll(io.LimitReader(body, limit+1))
		if int64(len(data)) > limit {
			return vfs.ErrTooLarge
		}
		return err
	})
	if err != nil {
		return nil, bucket.Object{}, err
	}
	return data, o, nil
}

// Read goes on where a broken connection has left off.
func (c *client) Read(key string, dst []byte, offset int64) (done int, _ error) {
	err := c.do(func() error {
		if done == len(dst) {
			return nil
		}
		var opts minio.GetObjectOptions
		from := offset + int64(done)
		opts.Set("Range", fmt.Sprintf("bytes=%d-%d", from, offset+int64(len(dst))-1))
		body, info, header, err := c.core.GetObject(ctx, c.bucket, key, opts)
		if minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable {
			return nil // The object ends before.
		}
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		// Wrong or missing bytes would be taken for damage, and the checkpoint passed over.
		first, last := int64(0), info.Size-1
		_, _ = fmt.Sscanf(header.Get("Content-Range"), "bytes %d-%d/", &first, &last) // Without it, the reply is the whole object.
		if first != from || last < first-1 || info.Size < 0 && last < 0 {
			return minio.ErrorResponse{Code: minio.NotImplemented, StatusCode: http.StatusOK, Message: "the server has ignored the range of a read"}
		}
		n, err := io.ReadFull(body, dst[done:][:min(int64(len(dst)-done), last+1-first)])
		done += n
		return err
	})
	return done, err
}

func (c *client) List(prefix string, limit int) (objects []bucket.Object, _ error) {
	for token := ""; ; {
		var page minio.ListBucketV2Result
		err := c.do(func() (err error) {
			page, err = c.core.ListObjectsV2(c.bucket, prefix, "", token, "/", limit)
			return err
		})
		if err != nil {
			return nil, err
		}
		for i := range page.Contents {
			objects = append(objects, objectOf(&page.Contents[i]))
		}
		for _, folder := range page.CommonPrefixes {
			objects = append(objects, bucket.Object{Key: folder.Prefix})
		}
		if !page.IsTruncated || limit > 0 && len(objects) >= limit {
			return objects, nil
		}
		token = page.NextContinuationToken
	}
}

func (c *client) Delete(key string) error {
	return c.do(func() error { return c.core.RemoveObject(ctx, c.bucket, key, minio.RemoveObjectOptions{}) })
}

func (c *client) BeginUpload(key, owner string) (id string, _ error) {
	opts := minio.PutObjectOptions{UserMetadata: map[string]string{ownerHeader: owner, "X-Amz-Checksum-Algorithm": "CRC32C"}}
	tries := 0
	err := c.do(func() (err error) {
		tries++
		id, err = c.core.NewMultipartUpload(ctx, c.bucket, key, opts)
		return err
	})
	if err == nil && tries > 1 {
		_, _ = c.abortUploads(key, id) // A try whose reply was lost has begun one too. It is empty, and so costs nothing.
	}
	return id, err
}

func (c *client) UploadPart(key, id string, number int, data []byte) (bucket.Part, error) {
	part := bucket.Part{Number: number, Checksum: checksum(data)}
	opts := minio.PutObjectPartOptions{DisableContentSha256: true, CustomHeader: http.Header{checksumHeader: {part.Checksum}}}
	err := c.do(func() error {
		reply, err := c.core.PutObjectPart(ctx, c.bucket, key, id, number, bytes.NewReader(data), int64(len(data)), opts)
		part.Version = reply.ETag
		return err
	})
	return part, err
}

func (c *client) CompleteUpload(key, id string, parts []bucket.Part) error {
	list := make([]minio.CompletePart, len(parts))
	for i, p := range parts {
		list[i] = minio.CompletePart{PartNumber: p.Number, ETag: p.Version, ChecksumCRC32C: p.Checksum}
	}
	var opts minio.PutObjectOptions
	opts.SetMatchETagExcept("*")
	return c.do(func() error {
		_, err := c.core.CompleteMultipartUpload(ctx, c.bucket, key, id, list, opts)
		return err
	})
}

func (c *client) AbortUploads(prefix string) (int, error) { return c.abortUploads(prefix, "") }

func (c *client) abortUploads(prefix, except string) (aborted int, _ error) {
	var page minio.ListMultipartUploadsResult
	for more := true; more; more = page.IsTruncated {
		key, id := page.NextKeyMarker, page.NextUploadIDMarker
		err := c.do(func() (err error) {
			page, err = c.core.ListMultipartUploads(ctx, c.bucket, prefix, key, id, "", 1000)
			return err
		})
		for i := 0; i < len(page.Uploads) && err == nil; i++ {
			if u := &page.Uploads[i]; u.UploadID != except {
				aborted++
				err = c.abortUpload(u.Key, u.UploadID)
			}
		}
		if err != nil {
			return aborted, err
		}
	}
	return aborted, nil
}

func (c *client) abortUpload(key, id string) error {
	return c.do(func() error {
		if err := c.core.AbortMultipartUpload(ctx, c.bucket, key, id); minio.ToErrorResponse(err).Code != minio.NoSuchUpload {
			return err
		}
		return nil
	})
}
