#!/bin/bash
# Usage: test-abi.sh
#
# Builds every package against the standard ABI of MPI 5, and runs short jobs on
# it: the bindings, and saves and restores in each layout. Only ckbench's HDF5
# contenders and ckscavenge's HDF5 layout are left out, with the tag nohdf5.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

scripts/with-mpi.sh abi go build -o "$work/" ./...
if [[ $(ldd "$work/heat") != *libmpi_abi.so* ]]; then
	echo "test-abi.sh: the programs do not link libmpi_abi" >&2
	exit 1
fi
scripts/with-mpi.sh abi go test -count=1 -short ./mpi ./mpiio ./tests/rdma \
	-run '^Test(AfterEachInit|Rounds|Bindings|Layouts|Tiers)'
