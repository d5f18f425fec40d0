package bucket

import "github.com/ckpt-go/ckpt/internal/vfs"

// Until returns a Dialer whose clients give up all requests once quit is closed, as in [vfs.Until].
func (dial Dialer) Until(quit <-chan struct{}) Dialer {
	return func(bucket string) (Client, error) {
		c, err := dial(bucket)
		if err != nil {
			return nil, err
		}
		return untilClient{c, quit}, nil
	}
}

type untilClient struct {
	Client
	quit <-chan struct{}
}

func (u untilClient) Put(key string, data []byte, o PutOptions) (string, error) {
	return vfs.Await(u.quit, func() (string, error) { return u.Client.Put(key, data, o) })
}

func (u untilClient) Head(key string) (Object, error) {
	return vfs.Await(u.quit, func() (Object, error) { return u.Client.Head(key) })
}

func (u untilClient) Get(key string, limit int64) ([]byte, Object, error) {
	type reply struct {
		data   []byte
		object Object
	}
	r, err := vfs.Await(u.quit, func() (r reply, err error) {
		r.data, r.object, err = u.Client.Get(key, limit)
		return r, err
	})
	return r.data, r.object, err
}

func (u untilClient) Read(key string, dst []byte, offset int64) (int, error) {
	return vfs.Await(u.quit, func() (int, error) { return u.Client.Read(key, dst, offset) })
}

func (u untilClient) List(prefix string, limit int) ([]Object, error) {
	return vfs.Await(u.quit, func() ([]Object, error) { return u.Client.List(prefix, limit) })
}

func (u untilClient) Delete(key string) error {
	return vfs.AwaitDone(u.quit, func() error { return u.Client.Delete(key) })
}

func (u untilClient) BeginUpload(key, owner string) (string, error) {
	return vfs.Await(u.quit, func() (string, error) { return u.Client.BeginUpload(key, owner) })
}

func (u untilClient) UploadPart(key, id string, number int, data []byte) (Part, error) {
	return vfs.Await(u.quit, func() (Part, error) { return u.Client.UploadPart(key, id, number, data) })
}

func (u untilClient) CompleteUpload(key, id string, parts []Part) error {
	return vfs.AwaitDone(u.quit, func() error { return u.Client.CompleteUpload(key, id, parts) })
}

func (u untilClient) AbortUploads(prefix string) (int, error) {
	return vfs.Await(u.quit, func() (int, error) { return u.Client.AbortUploads(prefix) })
}
