// Package s3 lets a store lie in an S3 bucket. A program imports it for that effect alone:
//
//	import _ "github.com/ckpt-go/ckpt/s3"
//
//	store, err := ckpt.Open("s3://bucket/run", ckpt.Options{})
//
// Package restart then takes such URLs too. The usual AWS_ variables of each process name the server
// and the credentials, as docs/object-storage.md describes.
package s3

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/ckpt-go/ckpt/internal/tier/bucket"
)

func init() { bucket.Register(dial) }

// A config is all that the environment says about a bucket.
type config struct {
	bucket, endpoint, region, certificates, attempts string
	id, secret, token, file, profile                 string
	roles                                            bool // credentials may come from the machine, the container or the pod
}

func configOf(name string) config {
	env := func(names ...string) (value string) {
		for _, name := range names {
			value = cmp.Or(value, strings.TrimSpace(os.Getenv(name)))
		}
		return value
	}
	return config{
		bucket: name, endpoint: env("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), region: env("AWS_REGION", "AWS_DEFAULT_REGION"),
		certificates: env("AWS_CA_BUNDLE"), attempts: env("AWS_MAX_ATTEMPTS"),
		id: env("AWS_ACCESS_KEY_ID"), secret: env("AWS_SECRET_ACCESS_KEY"), token: env("AWS_SESSION_TOKEN"),
		file: env("AWS_SHARED_CREDENTIALS_FILE"), profile: env("AWS_PROFILE"),
		roles: !strings.EqualFold(env("AWS_EC2_METADATA_DISABLED"), "true") ||
			env("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI") != "",
	}
}

// clients has a client for each config, so that connections and temporary credentials are reused.
var clients sync.Map

func dial(name string) (bucket.Client, error) {
	c := configOf(name)
	known, ok := clients.Load(c)
	if !ok {
		made, err := newClient(c)
		if err != nil {
			return nil, err
		}
		known, _ = clients.LoadOrStore(c, made)
	}
	return known.(*client), nil
}

func newClient(c config) (*client, error) {
	server, err := url.Parse(cmp.Or(c.endpoint, "https://s3.amazonaws.com"))
	// The text is not repeated, because it may hold a password.
	if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.Host == "" || server.User != nil ||
		strings.Trim(server.Path, "/") != "" || server.RawQuery != "" {
		return nil, errors.New("AWS_ENDPOINT_URL must have the form https://host or http://host:port")
	}
	attempts, err := strconv.Atoi(cmp.Or(c.attempts, "1000"))
	switch {
	case err != nil || attempts < 1:
		return nil, fmt.Errorf("AWS_MAX_ATTEMPTS=%q is not a count of 1 or more", c.attempts)
	case (c.id == "") != (c.secret == ""):
		return nil, errors.New("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY must be set together")
	}
	if err := s3utils.CheckValidBucketName(c.bucket); err != nil {
		return nil, fmt.Errorf("bucket %q: %w", c.bucket, err)
	}
	transport, err := newTransport(c.certificates, defaultTiming.stall)
	if err != nil {
		return nil, err
	}
	creds := c.credentials(transport)
	core, err := minio.NewCore(server.Host, &minio.Options{
		Creds: creds, Secure: server.Scheme == "https", Region: c.region, Transport: transport, MaxRetries: 1,
	})
	if err != nil {
		return nil, fmt.Errorf("AWS_ENDPOINT_URL: %w", err)
	}
	return &client{core: core, bucket: c.bucket, retrier: retrier{
		timing: defaultTiming, server: server.Scheme + "://" + server.Host, creds: creds, attempts: attempts,
	}}, nil
}

func (c config) credentials(transport http.RoundTripper) *credentials.Credentials {
	if c.id != "" {
		return credentials.NewStaticV4(c.id, c.secret, c.token)
	}
	providers := []credentials.Provider{&credentials.FileAWSCredentials{Filename: c.file, Profile: c.profile}}
	if c.roles {
		providers = append(providers, &credentials.IAM{Client: &http.Client{Transport: transport, Timeout: 3 * time.Second}})
	}
	return credentials.NewChainCredentials(providers)
}

func newTransport(certificates string, stall time.Duration) (*http.Transport, error) {
	t := &http.Transport{
		Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 64, DisableCompression: true,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			c, err := (&net.Dialer{Timeout: stall / 2}).DialContext(ctx, network, address)
			return watchedConn{c, stall}, err
		},
	}
	if certificates != "" {
		pem, err := os.ReadFile(certificates)
		t.TLSClientConfig.RootCAs = x509.NewCertPool()
		if err != nil || !t.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("AWS_CA_BUNDLE: %w", cmp.Or(err, fmt.Errorf("%s holds no certificate", certificates)))
		}
	}
	return t, nil
}

// A watchedConn fails once nothing has moved in either direction for some time. A limit on whole
// requests would have to allow for the largest part on the slowest link.
type watchedConn struct {
	net.Conn
	stall time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall)) // If it fails, so does the read.
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall))
	return c.Conn.Write(p)
}
