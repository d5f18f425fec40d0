#!/bin/bash
# Usage: with-nfs.sh DIR COMMAND [ARG]...
#
# The --nfs option of cluster.sh. The head serves an ext4 image in DIR, at the
# address $CLUSTER_NFS_SERVER. Each node has a kernel client of its own, and so its
# own cache, which mounts it once for each version: at DIR/mnt/3 and DIR/mnt/4.2.
# Leases last 10 s, the least that the server allows.
#
# $CLUSTER_DIR/reboot-nfs cuts the server's power, which loses all that it has not
# synced, and starts it again.
set -euo pipefail
: "${CLUSTER_DIR:?use cluster.sh --nfs}" "${GUEST_DIR:?use guest.sh}"
lease=10 versions=(3 4.2)

start_server() {
	# A new device each time: the lock manager may still hold the last one's file system.
	local device
	device=$(losetup --find --show "$CLUSTER_NFS_DIR/disk")
	mount -n "$device" "$CLUSTER_NFS_DIR/export"
	losetup --detach "$device" # once it is unmounted
	exportfs -i -o rw,sync,no_root_squash,no_subtree_check,fsid=0 "*:$CLUSTER_NFS_DIR/export"
	rpc.nfsd --lease-time $lease --grace-time $lease 4
}

stop_server() {
	rpc.nfsd 0
	exportfs -au
	exportfs -f
}

if [[ ${0##*/} == reboot-nfs ]]; then
	[[ $HOSTNAME == head ]] || exec nsenter -t 1 --uts --mount --net --ipc "$0"
	mountpoint -q "$CLUSTER_NFS_DIR/export"
	trap start_server ERR # or the clients would wait for ever, and hide the error
	stop_server
	# This is EXT4_IOC_SHUTDOWN, with the flag that flushes nothing.
	perl -e 'open(my $d, "<", shift) or die $!; ioctl($d, 0x8004587d, my $flag = pack("L", 2)) or die $!' "$CLUSTER_NFS_DIR/export"
	umount -n -l "$CLUSTER_NFS_DIR/export"
	trap - ERR
	start_server
	exec sm-notify -f # clients of version 3 then reclaim their locks
fi

dir=$1
shift
# With an address of its own, a node can lose the server and keep its other peers.
export CLUSTER_NFS_DIR=$dir CLUSTER_SHARED=$dir/mnt CLUSTER_NFS_SERVER=10.77.0.253
ln -s "$(readlink -f "$0")" "$CLUSTER_DIR/reboot-nfs"
ip addr add $CLUSTER_NFS_SERVER/24 dev br0
modprobe -d "$GUEST_DIR" -a loop nfsd nfsv3 nfsv4
mkdir -p "$dir/export" "${versions[@]/#/$CLUSTER_SHARED/}"
if [[ ! -e $dir/disk ]]; then
	truncate -s 2G "$dir/disk"
	mkfs.ext4 -q -J size=16 -E lazy_journal_init,nodiscard "$dir/disk"
fi

# Each host's daemons need a /run of their own, in which the cluster's state stays.
# shellcheck disable=SC2016
private_run='mount -n --rbind $CLUSTER_DIR /mnt; mount -n -t tmpfs tmpfs /run; mkdir $CLUSTER_DIR; mount -n --move /mnt $CLUSTER_DIR'
daemons='mount -n -t tmpfs tmpfs /var/lib/nfs; mkdir /var/lib/nfs/sm /var/lib/nfs/sm.bak /run/rpcbind; rpcbind; rpc.statd --no-notify'
for host in $CLUSTER_HOSTS; do
	"$CLUSTER_DIR/on-node" "$host" "set -e; $private_run; $daemons"
done
sh -ec "$daemons"
touch /var/lib/nfs/etab
mkdir /run/rpc_pipefs
mount -n -t rpc_pipefs rpc_pipefs /run/rpc_pipefs
mount -n -t nfsd nfsd /proc/fs/nfsd
nfsdcld # remembers the clients, so that the server waits only for those that it had
rpc.mountd
start_server
echo Y >/proc/fs/lockd/nlm_end_grace

on_nodes() {
	for host in $CLUSTER_HOSTS; do "$CLUSTER_DIR/on-node" "$host" "$@"; done
}
# shellcheck disable=SC2016
on_nodes 'mount -n -t nfs -o vers=3,retry=0 "$CLUSTER_NFS_SERVER:$CLUSTER_NFS_DIR/export" "$CLUSTER_SHARED/3" &&
	mount -n -t nfs -o vers=4.2,retry=0 "$CLUSTER_NFS_SERVER:/" "$CLUSTER_SHARED/4.2"'
# Clients leave first, or they would wait for their server for ever.
# shellcheck disable=SC2016
trap 'on_nodes '\''umount -n -l "$CLUSTER_SHARED"/*'\''; stop_server' EXIT
"$@"
