package languages

import (
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
)

// lateSecret is the environment of a program that has to set its secret key itself.
var lateSecret = []string{"AWS_SECRET_ACCESS_KEY=wrong", "RIGHT_SECRET=" + s3test.Secret}

func TestCOnABucket(t *testing.T) {
	t.Parallel()
	url := s3test.URL(t) + " 1+1"
	cCase(t, mpitest.Cluster{Nodes: []int{2, 1}, Env: lateSecret}, "api", "late_credentials", url).Run()
	cCase(t, mpitest.Cluster{Ranks: 2}, "api", "restore_kinds", url).Run()
}

func TestPythonOnABucket(t *testing.T) {
	t.Parallel()
	b, from, to := newBaton(), s3test.URL(t), s3test.URL(t)+" 100% ü"
	saveSmallSample(t, to+"/small")
	run(t, append([]string{"SAMPLES=" + to}, lateSecret...), python(t, "-m", "unittest", "test_bucket")...)
	b.save(t, from)
	pythonJob(t, mpitest.Cluster{Ranks: 2}, pythonTests+"/relay.py", from, to+"/baton").Run()
	b.expect(t, to+"/baton", 1, 2)
}
