#!/bin/bash
# Usage: bench.sh [CASE]... [CKBENCH-FLAG]...
#
# Compares ckpt with every other contender on this machine. `make bench` builds
# bin/ckbench first. The cases, all of them if there is no argument:
#
#   2x512M  2 ranks of 512 MiB      1000   2 ranks, 1,000 variables of 8 KiB
#   8x128M  8 ranks of 128 MiB      10000  2 ranks, 10,000 variables of 8 KiB
#
# Two more need root and GlusterFS. They run plain `ckbench` on four nodes made of
# namespaces, with a GlusterFS volume as the directory:
#
#   tiers    1 rank of 64 MiB on each node, with /dev/shm as the local tier
#   gluster  16 ranks of 64 KiB on each node, against a file per process
#
# One needs micromamba. It runs plain `ckbench` beside a MinIO server in memory:
#
#   s3       2 ranks of 256 MiB, against rclone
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
	[tiers]="--size 64MiB --local-dir /dev/shm --skip restart,reshape,memory --contenders node$(printf ',tier1-%s' {none,partner,xor,rs:2}{,-async})"
	[s3]="--size 256MiB --rounds 9 --skip memory"
	[gluster]="--size 64KiB --rounds 7 --skip restart,reshape,memory --contenders posix,node"
)
declare -A ranks_per_node=([tiers]=1 [gluster]=16)
cases=()
while (($#)) && [[ $1 != -* ]]; do
	[[ -v flags[$1] ]] || { note "no case $1; choose from: ${!flags[*]}" && exit 2; }
	cases+=("$1")
	shift
done
everyone=()
((${#cases[@]} + $#)) || everyone=(--contenders all) cases=(2x512M 8x128M 1000 10000 tiers gluster s3)
((${#cases[@]})) || cases=(2x512M 8x128M 1000 10000)
[[ ${1:-} != -h && ${1:-} != --help ]] || exec sed -n '2,/^set /s/^# \?//p' "$0"

dir=${BENCH_DIR:-$root/bin}

# on_gluster CASE [CKBENCH-FLAG]...
on_gluster() (
	if ((EUID != 0)) || ! PATH=$PATH:/usr/sbin command -v glusterd >/dev/null; then
		note "skipping $1: it needs root and Debian's package glusterfs-server"
		return
	fi
	n=${ranks_per_node[$1]}
	read -ra own <<<"${flags[$1]}"
	volume=$(realpath "$(mktemp -d "$dir/gluster-XXXXXX")")
	trap 'rm -rf "$volume"' EXIT
	# A list of contenders on the command line replaces the case's own, which comes last.
	[[ " ${*:2}" != *" --contenders"* ]] || own=("${own[@]::${#own[@]}-2}")
	"$root/scripts/cluster.sh" --nodes 4 --gluster "$volume" "$root/scripts/mpirun.sh" -H "n1:$n,n2:$n,n3:$n,n4:$n" -n $((4 * n)) \
		"$root/bin/ckbench" --dir "$volume/mnt" "${own[@]}" "${@:2}"
)

# on_minio [CKBENCH-FLAG]...
on_minio() {
	rclone=$("$root/scripts/conda.sh" rclone)/bin/rclone || { note "skipping s3" && return; }
	read -ra own <<<"${flags[s3]}"
	[[ " $*" == *" --contenders"* ]] || own+=(--contenders 's3,rclone')
	"$root/scripts/with-minio.sh" "$root/scripts/mpirun.sh" -n 2 "$root/bin/ckbench" --dir /dev/shm \
		--bucket s3://ckpt --rclone "$rclone" "${own[@]}" "$@"
}

one_node=()
for name in "${cases[@]}"; do
	if [[ -v ranks_per_node[$name] ]]; then
		on_gluster "$name" "$@"
	elif [[ $name == s3 ]]; then
		on_minio "$@"
	else
		one_node+=("$name")
	fi
done
((${#one_node[@]})) || exit 0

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
"${isolate[@]}" test -d "$dir" 2>/dev/null || isolate=()

for name in "${one_node[@]}"; do
	read -ra own <<<"${flags[$name]}"
	# In the launcher's place, ckbench hands the settings of mpirun.sh to the jobs that it starts.
	MPIRUN=$root/bin/ckbench "${isolate[@]}" "$root/scripts/mpirun.sh" compare --mpirun "${MPIRUN:-mpirun}" \
		--dir "$dir" "${peers[@]}" "${own[@]}" "${everyone[@]}" "$@"
done
