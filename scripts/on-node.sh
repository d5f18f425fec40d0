#!/bin/sh
# Usage: on-node.sh NODE COMMAND...
#
# Inside cluster.sh, runs a shell command on a node as rsh would, except that
# the environment and the working directory carry over.
set -eu
while [ "${1#-}" != "$1" ]; do shift; done # launchers pass options meant for ssh
read -r pid <"${CLUSTER_DIR:?run this inside cluster.sh}/nodes/$1"
shift
exec nsenter -t "$pid" --uts --mount --net --ipc --wdns="$PWD" sh -c "$*"
