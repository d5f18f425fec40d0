#!/bin/bash
# Usage: with-gluster.sh DIR COMMAND [ARG]...
#
# The --gluster option of cluster.sh. The head serves two bricks in DIR/bricks;
# it and each node mount them at DIR/mnt, each through a FUSE client of its own.
set -euo pipefail
: "${CLUSTER_DIR:?use cluster.sh --gluster}"
dir=$1
shift
export CLUSTER_SHARED=$dir/mnt
mkdir -p "$CLUSTER_SHARED" "$dir"/bricks/{1,2}

# shellcheck disable=SC2016
private_state='for d in /run/gluster /var/lib/glusterd /var/log/glusterfs; do mkdir -p $d && mount -n -t tmpfs tmpfs $d; done'
# shellcheck disable=SC2016
mount_volume='glusterfs --volfile-server=head --volfile-id=shared "$CLUSTER_SHARED"'

sh -ec "$private_state"
glusterd
gluster --mode=script volume create shared "head:$dir/bricks/1" "head:$dir/bricks/2" force >/dev/null
gluster --mode=script volume start shared >/dev/null
sh -c "$mount_volume"
for host in $CLUSTER_HOSTS; do
	"$CLUSTER_DIR/on-node" "$host" "$private_state && $mount_volume"
done
exec "$@"
