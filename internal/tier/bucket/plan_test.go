package bucket

import "testing"

// LimitParts lowers the number of parts that an object's data may take, until the test ends.
func LimitParts(t *testing.T, n int64) {
	usual := maxDataParts
	maxDataParts = n
	t.Cleanup(func() { maxDataParts = usual })
}

func TestPartsOfAnyNodeFitTheLimitsOfS3(t *testing.T) {
	const MiB, GiB, TiB = 1 << 20, 1 << 30, 1 << 40
	for _, c := range []struct {
		bound   int64
		members int
		buffer  int64
		part    int64
		buffers int
	}{
		{0, 1, 0, 8 * MiB, 9},
		{70 * GiB, 8, 0, 8 * MiB, 17},
		{70 * GiB, 128, 0, 8 * MiB, 33},
		{9000 * 64 * MiB, 128, 0, 64 * MiB, 16},
		{9000 * GiB, 128, 0, GiB, 2},
		{GiB, 4, 64 << 10, 5 * MiB, 2},
		{GiB, 4, 8 * MiB, 5 * MiB, 6},
	} {
		if part, buffers := planParts(c.bound, c.members, c.buffer); part != c.part || buffers != c.buffers {
			t.Errorf("%+v: got %d parts of %d bytes", c, buffers, part)
		}
	}
	for bound := int64(1); bound <= 5*TiB; bound += bound/7 + 1 {
		for _, buffer := range []int64{0, 64 << 10, 64 * MiB} {
			part, buffers := planParts(bound, 64, buffer)
			index := bound / (16 << 10) * 200 // with the smallest chunks
			if part < 5*MiB || part > 5*GiB || bound+index > 10_000*part || buffers > 2 && int64(buffers)*part > max(GiB, 64*buffer) {
				t.Errorf("%d bytes with a buffer of %d go through %d parts of %d bytes", bound, buffer, buffers, part)
			}
		}
	}
}
