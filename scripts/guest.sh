#!/bin/bash
# Usage: guest.sh [--memory SIZE] COMMAND [ARG]...
#
# Runs COMMAND as root under a throw-away user-mode Linux kernel, which has what
# the machine's own may lack: NFS, and cgroup v2 at /sys/fs/cgroup with the memory
# controller on. The guest has one CPU, SIZE of memory (default 2G), no swap, no
# standard input and no route out.
#
# It shares this machine's files, environment and working directory, but has its
# own /run and /dev, and an ext4 disk of its own at $TMPDIR. $GUEST_DIR is set
# there. The exit status is that of COMMAND, or 125 if the guest fails.
set -euo pipefail
self=$(readlink -f "$0")
PATH=$PATH:/usr/sbin:/sbin

die() {
	echo "guest.sh: $*" >&2
	exit 125
}

# boot is the guest's process 1.
boot() {
	trap 'echo o >/proc/sysrq-trigger; sleep 10' EXIT
	mount -n -t proc proc /proc
	mount -n -t sysfs sysfs /sys
	mount -n -t cgroup2 cgroup2 /sys/fs/cgroup
	echo +memory >/sys/fs/cgroup/cgroup.subtree_control
	mkdir -p /dev/shm /dev/pts
	mount -n -t tmpfs tmpfs /dev/shm
	mount -n -t devpts devpts /dev/pts
	mount -n -t tmpfs tmpfs /run
	mount -n /dev/ubda "$GUEST_DIR/tmp"
	ln -s /proc/self/fd /dev/fd
	ln -s fd/0 /dev/stdin
	ln -s fd/1 /dev/stdout
	ln -s fd/2 /dev/stderr
	modprobe -d "$GUEST_DIR" -a bridge veth
	hostname localhost
	ip link set lo up

	local status=0
	bash "$GUEST_DIR/command" </dev/null >>"$GUEST_DIR/stdout" 2>>"$GUEST_DIR/stderr" || status=$?
	echo $status >"$GUEST_DIR/status"
	exit
}
[[ $$ != 1 || ! -v GUEST_DIR ]] || boot

memory=2G
while [[ ${1:-} == -* ]]; do
	case $1 in
	--memory)
		[[ ${2:-} =~ ^[1-9][0-9]*[MG]$ ]] || die "--memory ${2:-}: want a size such as 512M or 2G"
		memory=$2 && shift
		;;
	-h | --help) exec sed -n '2,/^set /s/^# \?//p' "$self" ;;
	*) die "unknown option $1; see --help" ;;
	esac
	shift
done
(($#)) || die "no command; see --help"
command -v linux.uml >/dev/null || die "no user-mode Linux; run scripts/deps.sh guest"

dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
mkdir "$dir/lib" "$dir/tmp"
ln -s /usr/lib/uml/modules "$dir/lib/modules"
ln -s "$self" "$dir/init" # the kernel splits its arguments at spaces, which the checkout's path may hold
touch "$dir/stdout" "$dir/stderr"
truncate -s 8G "$dir/disk"
mkfs.ext4 -q -O ^has_journal -E nodiscard "$dir/disk"
{
	GUEST_DIR=$dir TMPDIR=$dir/tmp bash -c 'export -p'
	printf 'cd %q && exec' "$PWD"
	printf ' %q' "$@"
} >"$dir/command"

gcc -Wall -Wextra -Werror -O2 -shared -fPIC -o "$dir/xstate.so" "$(dirname "$self")/xstate.c"

user=()
unshare --net true 2>/dev/null || user=(--map-root-user)
# The guest's processes are processes here, and take turns fastest on a single core.
# Two guests on one core would run at half speed, so each locks a core, if one is free.
for cpu in /sys/devices/system/cpu/cpu[0-9]*; do
	taskset -c "${cpu##*cpu}" true 2>/dev/null || continue
	core=${cpu##*cpu}
	exec 9<"$cpu"
	flock --nonblock 9 && break
done
# A kernel that panics ends itself with a signal, which process 1 would ignore. So timeout is that process.
setpriv --pdeathsig KILL unshare "${user[@]}" --net --pid --fork --kill-child setsid taskset -c "$core" \
	timeout --foreground 0 env "LD_PRELOAD=$dir/xstate.so" linux.uml "mem=$memory" "uml_dir=$dir" "ubda=$dir/disk" root=/dev/root rootfstype=hostfs rw \
	con=null con0=null,fd:1 quiet "GUEST_DIR=$dir" "init=$dir/init" </dev/null >"$dir/console" 2>&1 &
kernel=$!
tail -s 0.1 -c +1 -f --pid $kernel "$dir/stdout" &
tail -s 0.1 -c +1 -f --pid $kernel "$dir/stderr" >&2 &
wait
[[ -s $dir/status ]] || die "the guest has failed:"$'\n'"$(tail -n 30 "$dir/console")"
exit "$(<"$dir/status")"
