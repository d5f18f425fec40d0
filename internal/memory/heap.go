package memory

import (
	"io/fs"
	"math"
	"runtime/metrics"
)

// A heap is the state of a process's Go heap, in bytes.
type heap struct {
	target    int64 // the size at which the collector runs, which GOMEMLIMIT may lower
	mapped    int64 // the heap's size, including the free space that Go keeps
	objects   int64
	live      int64 // the objects that the last collection found in use
	untouched int64 // allocated, but not yet backed by memory
}

func readHeap(root fs.FS) heap {
	metric := func(name string) int64 {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	h := heap{
		target:  metric("/gc/heap/goal:bytes"),
		objects: metric("/memory/classes/heap/objects:bytes"),
		live:    metric("/gc/heap/live:bytes"),
	}
	h.mapped = h.objects + metric("/memory/classes/heap/unused:bytes") + metric("/memory/classes/heap/free:bytes")
	h.untouched = max(h.mapped-read(root, "proc/self/status").number("RssAnon:", h.mapped>>10)<<10, 0)
	if metric("/gc/gogc:percent") < 0 && metric("/gc/gomemlimit:bytes") == math.MaxInt64 {
		h.target = 0 // A program that has turned off the collector must be one that makes no garbage.
	}
	return h
}

// growth returns how much more memory the heap will take even if the program's live data does not
// grow. It adds a sixteenth of the target for fragmentation and for the collector's own tables.
func (h heap) growth() int64 { return max(h.target+h.target/16-h.mapped, 0) + h.untouched }

// young returns the bytes that were allocated since the last collection. They are either garbage,
// or live data that will raise the target at the next collection.
func (h heap) young() int64 { return h.objects - h.live }
