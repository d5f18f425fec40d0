#!/bin/bash
# Usage: cluster.sh [OPTION]... COMMAND [ARG]...
#
# Runs COMMAND on the head of a throw-away cluster made of Linux namespaces.
# The cluster has no route out, and all its processes end with COMMAND.
#
#   --nodes N      add nodes n1..nN, each with its own host name, network,
#                  /dev/shm and $TMPDIR (default: only the head, on loopback)
#   --hosts A,B    the same, with these host names
#   --shm SIZE     size of each /dev/shm, such as 64m (default: half of memory)
#   --disks DIR    node K sees DIR/nK at DIR/local, which is $CLUSTER_DISK
#   --one-network  nodes share the head's network and IPC, as MPICH 4.0 needs
#   --gluster DIR  mount a GlusterFS volume, stored in DIR/bricks, on every
#                  node at DIR/mnt, which is $CLUSTER_SHARED (needs root)
#   --nfs DIR      mount an NFS export, stored in DIR, on every node at DIR/mnt/3
#                  and DIR/mnt/4.2, by version (only inside guest.sh)
#   --slurm        start Slurm on the nodes (needs root)
#
# Example: cluster.sh --nodes 2 scripts/mpirun.sh -H n1:2,n2:2 -n 4 hostname
set -euo pipefail
self=$(readlink -f "$0")
scripts=${self%/*}
PATH=$PATH:/usr/sbin:/sbin

die() {
	echo "cluster.sh: $*" >&2
	exit 2
}

args=("$@") hosts=() shm=50% disks='' gluster='' nfs='' slurm='' private=(--uts --mount --net --ipc) one_network=''
while [[ ${1:-} == -* ]]; do
	case $1 in
	--nodes | --hosts | --shm | --disks | --gluster | --nfs) (($# > 1)) || die "$1 needs a value" ;;&
	--nodes)
		[[ $2 =~ ^[1-9][0-9]{0,2}$ ]] || die "--nodes $2: want a count"
		for ((k = 1; k <= $2; k++)); do hosts+=("n$k"); done
		shift
		;;
	--hosts) IFS=, read -ra hosts <<<"$2" && shift ;;
	--shm) shm=$2 && shift ;;
	--disks) disks=$(realpath -m "$2") && shift ;;
	--gluster) gluster=$(realpath -m "$2") && shift ;;
	--nfs) nfs=$(realpath -m "$2") && shift ;;
	--slurm) slurm=yes ;;
	--one-network) one_network=yes private=(--uts --mount) ;;
	-h | --help) exec sed -n '2,/^set /s/^# \?//p' "$self" ;;
	*) die "unknown option $1; see --help" ;;
	esac
	shift
done
(($#)) || die "no command; see --help"
((${#hosts[@]} <= 250)) || die "at most 250 nodes"
[[ ${#hosts[@]} != 0 || -z $disks$gluster$nfs$slurm ]] || die "--disks, --gluster, --nfs and --slurm need --nodes"
[[ -z $nfs || -v GUEST_DIR ]] || die "--nfs works only inside guest.sh"
[[ -z $nfs || -z $one_network ]] || die "--nfs needs a network for each node, or they would share one cache"

if [[ ${CLUSTER_ENTERING:-} != yes ]]; then
	user=()
	if ! unshare --mount true 2>/dev/null; then
		[[ -z $gluster$slurm ]] || die "--gluster and --slurm need root"
		user=(--map-root-user)
	fi
	CLUSTER_ENTERING=yes exec unshare "${user[@]}" --net --uts --ipc --mount \
		--pid --fork --kill-child --mount-proc "$self" "${args[@]}"
fi
unset CLUSTER_ENTERING
# What follows would wreck the real machine's mounts and network.
(($$ == 1)) || die "not in a namespace of its own"

# State lives on a private /run, so even SIGKILL leaves nothing behind.
export CLUSTER_DIR=/run/cluster TMPDIR=/run/cluster/tmp
subnet=10.77.0
# A new network needs a new /sys, which hides the guest's cgroups.
mount_sys="mount -n -t sysfs sysfs /sys${GUEST_DIR:+; mount -n -t cgroup2 cgroup2 /sys/fs/cgroup}"

start_head() {
	mount -n -t tmpfs -o mode=755 tmpfs /run
	mkdir -p $TMPDIR $CLUSTER_DIR/nodes
	sh -ec "$mount_sys"
	mount -n -t tmpfs -o "size=$shm" tmpfs /dev/shm
	hostname head
	ip link set lo up
	[[ ! -v CLUSTER_UPLINK ]] || "$CLUSTER_UPLINK" # to the server of with-minio.sh

	local k address=$subnet.254
	((${#hosts[@]})) || address=127.0.0.1
	{
		printf '%s\n' "127.0.0.1 localhost" "$address head"
		for k in "${!hosts[@]}"; do echo "$subnet.$((k + 1)) ${hosts[k]}"; done
	} >$CLUSTER_DIR/hosts
	sed 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf >$CLUSTER_DIR/nsswitch.conf
	mount -n --bind $CLUSTER_DIR/hosts /etc/hosts
	mount -n --bind $CLUSTER_DIR/nsswitch.conf /etc/nsswitch.conf
}

# start_node K NAME leaves a sleeping process that holds the node's namespaces.
start_node() {
	local pid
	[[ -z $disks ]] || mkdir -p "$disks/n$1" "$disks/local"
	# shellcheck disable=SC2016
	read -r pid < <(exec unshare "${private[@]}" sh -ec '
		hostname "$1"
		[ -n "$5" ] || eval "$6"
		mount -n -t tmpfs -o "size=$2" tmpfs /dev/shm
		mount -n -t tmpfs tmpfs "$TMPDIR"
		[ -z "$3" ] || mount -n --bind "$3/n$4" "$3/local"
		echo $$
		exec sleep infinity >&- 2>&-' sh "$2" "$shm" "$disks" "$1" "$one_network" "$mount_sys") || die "cannot start node $2"
	echo "$pid" >"$CLUSTER_DIR/nodes/$2"
	[[ -z $one_network ]] || return 0
	ip link add "veth$1" master br0 up type veth peer name eth0 netns "$pid"
	nsenter -t "$pid" --net ip -batch - <<-END
		link set lo up
		addr add $subnet.$1/24 dev eth0
		link set eth0 up
	END
	[[ ! -v CLUSTER_UPLINK ]] || nsenter -t "$pid" --net "$CLUSTER_UPLINK"
}

start_nodes() {
	local k starting=()
	ip -batch - <<-END
		link add br0 address 02:00:00:00:00:fe type bridge
		addr add $subnet.254/24 dev br0
		link set br0 up
	END
	for k in "${!hosts[@]}"; do
		start_node $((k + 1)) "${hosts[k]}" &
		starting+=($!)
	done
	for k in "${starting[@]}"; do wait "$k"; done

	export CLUSTER_HOSTS="${hosts[*]}"
	[[ -z $disks ]] || export CLUSTER_DISK=$disks/local
	# Launchers split the agent's path at spaces, which the checkout's may hold.
	local agent=$CLUSTER_DIR/on-node
	ln -s "$scripts/on-node.sh" $agent
	export OMPI_MCA_plm_rsh_agent=$agent OMPI_MCA_plm_rsh_no_tree_spawn=1 OMPI_MCA_routed=direct
	export PRTE_MCA_plm_ssh_agent=$agent PRTE_MCA_plm_ssh_no_tree_spawn=1
	# A node has exactly the slots that -H gives it.
	export OMPI_MCA_rmaps_base_oversubscribe=0 PRTE_MCA_rmaps_default_mapping_policy=slot
	export OMPI_MCA_btl=${OMPI_MCA_btl:-self,vader,tcp}
	export OMPI_MCA_btl_tcp_if_include=$subnet.0/24 OMPI_MCA_oob_tcp_if_include=$subnet.0/24
	export HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC=$agent HYDRA_IFACE=br0
}

start_head
((${#hosts[@]} == 0)) || start_nodes
[[ -z $slurm ]] || set -- "$scripts/with-slurm.sh" "$@"
[[ -z $gluster ]] || set -- "$scripts/with-gluster.sh" "$gluster" "$@"
[[ -z $nfs ]] || set -- "$scripts/with-nfs.sh" "$nfs" "$@"
# No exec: as process 1 this shell reaps orphans, and COMMAND keeps its default signal actions.
"$@"
exit
