#!/bin/bash
# Usage: test-exchange.sh MPI...
#
# Writes checkpoints in every layout under each MPI of with-mpi.sh, and restores
# them under all the others.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A turn restores what has been written so far, so all but the last go twice.
for mpi in "$@" "${@:1:$#-1}"; do
	scripts/with-mpi.sh "$mpi" go test -count=1 ./tests/portability -run '^TestExchange$' -exchange "$work/$mpi"
done
echo "Each of these restores what all wrote:" "$(cd "$work" && echo *)"
