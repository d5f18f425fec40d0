"""Usage: timed_read.py STORE. For each line of input, it opens the store, reads u, and prints the nanoseconds."""

import sys
import time

import ckpt

for _ in sys.stdin:
    start = time.perf_counter_ns()
    u = ckpt.read(sys.argv[1])["u"][...]
    elapsed = time.perf_counter_ns() - start
    del u
    print(elapsed, flush=True)
