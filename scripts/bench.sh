#!/bin/bash
# Usage: bench.sh [CASE]... [CKBENCH-FLAG]...
#
# Compares ckpt with every other contender on this machine. `make bench` builds
# bin/ckbench first. The cases, all by default:
#
#   2x512M  2 ranks of 512 MiB      1000   2 ranks, 1,000 variables of 8 KiB
#   8x128M  8 ranks of 128 MiB      10000  2 ranks, 10,000 variables of 8 KiB
#
# With any argument, it leaves out the contenders that are not among ckbench's
# usual ones. Flags go to `ckbench compare` and override the case's own:
#
#   scripts/bench.sh 8x128M --contenders posix,node --skip reshape,memory --adios2=
#
# BENCH_DIR is a directory on the file system to measure (default: bin).
# ADIOS2_DIR is a prefix with ADIOS2 and its MPI (default: micromamba installs
# one in ~/.cache/ckpt).
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")

note() { echo "bench.sh: $*" >&2; }

declare -A flags=(
	[2x512M]="--ranks 2 --size 512MiB"
	[8x128M]="--ranks 8 --size 128MiB"
	[1000]="--ranks 2 --size 8000KiB --vars 1000 --rounds 7"
	[10000]="--ranks 2 --size 80000KiB --vars 10000"
)
cases=()
while (($#)) && [[ $1 != -* ]]; do
	[[ -v flags[$1] ]] || { note "no case $1; choose from: ${!flags[*]}" && exit 2; }
	cases+=("$1")
	shift
done
((${#cases[@]} + $#)) || set -- --contenders all
((${#cases[@]})) || cases=(2x512M 8x128M 1000 10000)
[[ ${1:-} != -h && ${1:-} != --help ]] || exec sed -n '2,/^set /s/^# \?//p' "$0"

peers=()
if command -v fio >/dev/null; then
	peers+=(--fio fio)
else
	note "skipping the raw device: install Debian's package fio"
fi

adios=${ADIOS2_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/ckpt/adios2}
if [[ -z ${ADIOS2_DIR:-} && ! -x $adios/bin/mpicc ]] && command -v micromamba >/dev/null; then
	note "installing ADIOS2 in $adios"
	micromamba create -q -y -p "$adios" -c conda-forge 'adios2=2.12.1=mpi_openmpi*' >&2 || note "the installation failed"
fi
if [[ -x $adios/bin/mpicc ]]; then
	OMPI_CC=gcc "$adios/bin/mpicc" -O2 -DADIOS2_USE_MPI -o "$root/bin/adios2-driver" "$root/bench/adios2/driver.c" \
		-ladios2_c_mpi -ladios2_c
	peers+=(--adios2 "$root/bin/adios2-driver" --adios2-mpirun "$adios/bin/mpirun")
else
	note "skipping ADIOS2: install micromamba, or set ADIOS2_DIR to a prefix that holds ADIOS2 and its MPI"
fi

# Where namespaces are allowed, they keep the launchers' ports off the network.
isolate=("$root/scripts/cluster.sh")
dir=${BENCH_DIR:-$root/bin}
"${isolate[@]}" test -d "$dir" 2>/dev/null || isolate=()

for name in "${cases[@]}"; do
	read -ra own <<<"${flags[$name]}"
	# In the launcher's place, ckbench hands the settings of mpirun.sh to the jobs that it starts.
	MPIRUN=$root/bin/ckbench "${isolate[@]}" "$root/scripts/mpirun.sh" compare --mpirun "${MPIRUN:-mpirun}" \
		--dir "$dir" "${peers[@]}" "${own[@]}" "$@"
done
