package s3_test

import (
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/s3"
)

func misleads(err error) bool {
	return errors.Is(err, ckpt.ErrNoCheckpoint) || errors.Is(err, ckpt.ErrCorrupt) || errors.Is(err, fs.ErrNotExist)
}

// refuses ends the test unless both a writer and a reader fail with some words, and give no secret away.
func (s *site) refuses(words string, secrets ...string) {
	s.Helper()
	for _, readOnly := range []bool{false, true} {
		spec := s.spec
		spec.Options.ReadOnly = readOnly
		j := simjob.NewCluster(s.T, 1).Start(spec)
		err := j.Open()
		if err == nil || misleads(err) || !strings.Contains(err.Error(), words) {
			s.Fatalf("got %v, want %q", err, words)
		}
		for _, secret := range append(secrets, s3test.Secret) {
			if said := err.Error() + j.Log(); strings.Contains(said, secret) {
				s.Errorf("%q holds a secret", said)
			}
		}
	}
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func setenv(t *testing.T, settings ...string) {
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

func TestS3OpenNamesWhatIsWrong(t *testing.T) {
	s3.Hurry(t, time.Minute, 50*time.Millisecond)
	const password = "a-made-up-password"
	s := newSite(t, few)
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil || closed.Close() != nil {
		t.Fatal(err)
	}
	for words, settings := range map[string][]string{
		"SignatureDoesNotMatch":     {"AWS_SECRET_ACCESS_KEY=" + password},
		"InvalidAccessKeyId":        {"AWS_ACCESS_KEY_ID=nobody"},
		"token":                     {"AWS_SESSION_TOKEN=" + password},
		"no credentials were found": {"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="},
		"must be set together":      {"AWS_ACCESS_KEY_ID="},
		"connection refused":        {"AWS_ENDPOINT_URL_S3=http://" + closed.Addr().String()},
		"HTTP response to HTTPS":    {"AWS_ENDPOINT_URL=" + strings.Replace(s.URL, "http", "https", 1)},
		"must have the form":        {"AWS_ENDPOINT_URL=" + strings.Replace(s.URL, "//", "//me:"+password+"@", 1)},
		"https://host or":           {"AWS_ENDPOINT_URL=" + strings.TrimPrefix(s.URL, "http://")},
		"AWS_MAX_ATTEMPTS":          {"AWS_MAX_ATTEMPTS=0"},
		"holds no certificate":      {"AWS_CA_BUNDLE=" + writeFile(t, "text")},
	} {
		t.Run(words, func(t *testing.T) {
			setenv(t, settings...)
			s.in(t).refuses(words, password)
		})
	}
	for words, fault := range map[string]s3test.Fault{
		"gave up":      s3test.Refuse(http.StatusServiceUnavailable, "SlowDown", ""),
		"[secret]":     s3test.Refuse(http.StatusForbidden, "AccessDenied", "for the key "+s3test.Secret),
		"no S3 server": notFound,
	} {
		s3.Forget()
		s.Set(fault)
		s.refuses(words)
	}
	t.Run("silence", func(t *testing.T) {
		s3.Hurry(t, 200*time.Millisecond, 50*time.Millisecond)
		s.Set(s3test.Silence)
		s.in(t).refuses("timeout")
	})
	s3.Forget()
	s.Set(s3test.Pass)
	s.holdsOnly(1)
	for _, key := range s3test.Keys(t, s.spec.Dir) {
		if strings.Contains(string(s3test.Get(t, s.spec.Dir+"/"+key)), s3test.Secret) {
			t.Errorf("%s holds the secret", key)
		}
	}
	for url, words := range map[string]string{
		"s3://no-such-bucket/run": "NoSuchBucket", "s3://a b/run": "bucket", "s3:///run": "bucket",
		"s3:bucket/run": "s3:// URL", " s3://bucket/run": "s3:// URL", "https://me:" + s3test.Secret + "@host/run": "s3:// URL",
	} {
		s.spec.Dir = url
		s.refuses(words)
	}
}

func TestS3SettingsAsPeopleWriteThem(t *testing.T) {
	s, id := newSite(t, few), os.Getenv("AWS_ACCESS_KEY_ID")
	secure := httptest.NewTLSServer(s.Proxy)
	defer secure.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
	profiles := "[default]\r\naws_access_key_id=nobody\r\n\r\n[work]\r\naws_access_key_id = " + id + "\r\naws_secret_access_key = " + s3test.Secret + "\r\n"
	for name, settings := range map[string][]string{
		"spaces":    {"AWS_ENDPOINT_URL= " + strings.ToUpper(s.URL) + "/\r", "AWS_SECRET_ACCESS_KEY=" + s3test.Secret + "\r\n"},
		"no region": {"AWS_REGION="},
		"profile":   {"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_PROFILE=work", "AWS_SHARED_CREDENTIALS_FILE=" + writeFile(t, profiles)},
		"TLS":       {"AWS_ENDPOINT_URL_S3=" + secure.URL, "AWS_CA_BUNDLE=" + writeFile(t, certificate)},
	} {
		t.Run(name, func(t *testing.T) {
			setenv(t, settings...)
			j := s.in(t).open()
			j.Must(errors.Join(restore(j, 1), j.Save(1), j.Close()))
		})
	}
	t.Run("unknown certificate", func(t *testing.T) {
		setenv(t, "AWS_ENDPOINT_URL="+secure.URL)
		s.in(t).refuses("certificate")
	})
	for _, url := range []string{s.spec.Dir + "/", "S3" + s.spec.Dir[2:], strings.Replace(s.spec.Dir, "/run", "//run", 1)} {
		s.spec.Dir = url
		s.restores(1)
	}
	s.spec.Dir += "/Läufe 1+1=2?&#%41"
	j := s.open()
	j.Must(errors.Join(j.Save(1), j.Save(2), j.Close()))
	s.restores(2)
}

func TestS3ServerThatIgnoresAHeader(t *testing.T) {
	s := newSite(t, many)
	for _, header := range []string{"If-None-Match", "If-Match"} {
		s.Set(s3test.Ignore(header))
		if err := s.start().Open(); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), header) {
			t.Errorf("without %s: %v", header, err)
		}
		s.restores(1)
	}
	s.Set(s3test.Ignore("Range"))
	j := s.open()
	if _, err := j.Restore(); err == nil || misleads(err) || !strings.Contains(err.Error(), "ignored the range") {
		t.Errorf("without ranges: %v", err)
	}
	j.Must(j.Close())
	s.Set(s3test.Pass)
	s.holdsOnly(1)
}

var oddNode = mpitest.Define("odd node", func(r *mpitest.Rank, url string) {
	if r.World.Rank() == 2 {
		r.Check(os.Setenv("AWS_SECRET_ACCESS_KEY", "wrong"))
	}
	for _, readOnly := range []bool{false, true} {
		_, err := ckpt.Open(url, ckpt.Options{ReadOnly: readOnly})
		testkit.SameError(r, r.World, err, nil, "SignatureDoesNotMatch", "every node needs the AWS_ variables")
	}
})

func TestS3WrongCredentialsOnOneNode(t *testing.T) {
	s := newSite(t, few)
	oddNode.Run(t, mpitest.Cluster{Nodes: []int{2, 1}}, s.spec.Dir)
	s.holdsOnly(1)
}
