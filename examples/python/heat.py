"""Solves the heat equation in a cube, and checkpoints as it goes.

Kill it at any time and start it again, on any number of ranks: it resumes, and prints the checksums of
an undisturbed run.

    mpirun -n 4 python3 heat.py -dir run -n 48 -steps 400 -every 50

The exit status is 75 if the program has saved and stopped because of a signal or a deadline, and wants
to be run again. It is 1 after an error, and 2 for a bad flag.
"""

import argparse
import sys

import numpy as np
from mpi4py import MPI

import ckpt

world = MPI.COMM_WORLD


class Solver:
    """Each rank has a slab of planes, with one layer of ghost cells on every side."""

    def __init__(self, n: int) -> None:
        self.n, self.time = n, 0.0
        self.planes = range(n * world.rank // world.size, n * (world.rank + 1) // world.size)
        self.u = np.zeros((len(self.planes) + 2, n + 2, n + 2))
        self.inner = self.u[1:-1, 1:-1, 1:-1]
        # The rod along the first axis starts hot.
        self.inner[:, n // 4 : n // 2 + 1, n // 3 : n // 2 + 1] = 100.0 + np.reshape(self.planes, (-1, 1, 1))

    def state(self) -> ckpt.State:
        """Lists the state, for saving and for restoring."""
        return {"u": ckpt.array(self.u, [self.n] * 3, (self.planes.start, 0, 0), halo=1), "time": self.time}

    def advance(self) -> None:
        u = self.u
        below = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
        above = world.rank + 1 if world.rank + 1 < world.size else MPI.PROC_NULL
        world.Sendrecv(u[1], below, recvbuf=u[-1], source=above)
        world.Sendrecv(u[-2], above, recvbuf=u[0], source=below)
        around = u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
        self.inner += 0.1 * (around + u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] - 6 * self.inner)
        self.time += 0.1

    def report(self, event: str, step: int) -> None:
        """Prints a checksum that does not depend on the number of ranks."""
        index = np.arange(self.planes.start * self.n**2, self.planes.stop * self.n**2, dtype=np.uint64)
        checksum = world.allreduce(int((self.inner.ravel().view(np.uint64) * (2 * index + 1)).sum())) % 2**64
        if world.rank == 0:
            # One write keeps the line whole, even if the output is not buffered.
            print(f"{event} step {step}: time {self.time:.17g} checksum {checksum:016x}\n", end="", flush=True)


def solve(solver: Solver, store: ckpt.Store, steps: int) -> None:
    restored = store.restore(solver.state())
    step, solver.time = restored.step, restored["time"]
    solver.report("start at", step)
    while step < steps and not store.stopped:
        solver.advance()
        step += 1
        # tick alone would do. This program also reports each checkpoint once it is committed.
        if step == steps:
            store.save(step, solver.state())
        elif store.due(step):
            store.tick(step, solver.state())
            store.wait()
        else:
            continue
        solver.report("saved", step)


def main() -> int:
    parser = argparse.ArgumentParser(description="Solve the heat equation, with checkpoints.")
    parser.add_argument("-dir", default="heat-checkpoints", help="the store")
    parser.add_argument("-n", type=int, default=48, help="cells along each axis")
    parser.add_argument("-steps", type=int, default=400, help="the last step")
    parser.add_argument("-every", default="50", help="the interval between saves, in steps or as a duration")
    flags = parser.parse_args()
    if flags.n < world.size:
        parser.error("each rank needs a plane")
    try:
        with ckpt.open(flags.dir, interval=flags.every) as store:
            solve(Solver(flags.n), store, flags.steps)
    except (ckpt.Error, OSError) as error:  # Every rank has the same one.
        if world.rank == 0:
            print("heat:", error, file=sys.stderr)
        return 1
    return 75 if store.stopped in ("signal", "deadline") else 0


if __name__ == "__main__":
    sys.exit(main())
