#!/bin/bash
# Usage: with-slow-disk.sh RATE COMMAND [ARG]...
#
# Runs COMMAND with BENCH_DIR on an ext4 file system that reads and writes RATE MB/s, as a node's
# share of a busy cluster file system might. The disk is a loop device of 8 GiB in memory.
# It needs root, and the blkio controller of cgroup v1.
#
# The limit lets short bursts through, which flatters small saves. It also misses the kernel's own
# writeback, which ext4 starts early when it is nearly full. So fill at most half of the disk.
set -euo pipefail

if (($# < 2)) || [[ ! $1 =~ ^[1-9][0-9]*$ ]]; then
	echo "usage: with-slow-disk.sh RATE COMMAND [ARG]..." >&2
	exit 2
fi
# In a namespace of their own, the mounts vanish however this script ends.
[[ -v SLOW_DISK_INSIDE ]] || SLOW_DISK_INSIDE=1 exec unshare --mount "$0" "$@"

memory=$(mktemp -d)
cgroup=$(mktemp -d /sys/fs/cgroup/blkio/ckpt-XXXXXX)
trap 'umount --recursive "$memory"; rmdir "$memory" "$cgroup"' EXIT
mount -t tmpfs tmpfs "$memory"
export BENCH_DIR=$memory/mnt
mkfs.ext4 -q "$memory/ext4" 8G >/dev/null
mount --mkdir -o loop "$memory/ext4" "$BENCH_DIR"
echo "$(mountpoint --fs-devno "$BENCH_DIR") ${1}000000" | tee "$cgroup"/blkio.throttle.{read,write}_bps_device >/dev/null
(
	echo $BASHPID >"$cgroup/cgroup.procs"
	exec "${@:2}"
)
