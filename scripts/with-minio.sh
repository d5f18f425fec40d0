#!/bin/bash
# Usage: with-minio.sh COMMAND [ARG]...
#
# Runs COMMAND beside an empty MinIO server, on a network with no route out. The
# AWS_ variables name that server and made-up credentials, and it has the bucket
# "ckpt". Every cluster.sh that COMMAND starts can reach it too.
set -euo pipefail
self=$(readlink -f "$0")
scripts=${self%/*}
PATH=$PATH:/usr/sbin:/sbin
subnet=10.78 port=9000
address=$subnet.0.1

die() {
	echo "with-minio.sh: $*" >&2
	exit 2
}

# cluster.sh calls this in each of its networks, which so gets an address of its own on the server's.
if [[ ${0##*/} == uplink ]]; then
	# shellcheck disable=SC2016
	n=$(flock "$0.count" sh -c 'echo >>"$1"; wc -l <"$1"' sh "$0.count")
	nsenter --net="$0.net" ip link add "up$n" master uplinks up type veth peer name uplink netns $$
	exec ip -batch - <<-END
		addr add $subnet.$((n / 250 % 250 + 1)).$((n % 250 + 1))/16 dev uplink
		link set uplink up
	END
fi

(($#)) || die "no command"
if [[ ! -v MINIO_DIR ]]; then
	MINIO=${MINIO:-$("$scripts/conda.sh" minio)/bin/minio}
	MINIO_DIR=$(mktemp -d)
	trap 'rm -rf "$MINIO_DIR"' EXIT
	export MINIO MINIO_DIR
	# The clusters of COMMAND would hide this one's $TMPDIR.
	env -u CLUSTER_UPLINK "$scripts/cluster.sh" env TMPDIR="${TMPDIR:-/tmp}" "$self" "$@"
	exit
fi
[[ $PPID == 1 && -d ${CLUSTER_DIR:-} ]] || die "not in a cluster of its own"
dir=$MINIO_DIR minio=$MINIO

ip -batch - <<-END
	link add uplinks address 02:00:00:00:01:fe type bridge
	addr add $address/16 dev uplinks
	link set uplinks up
END
export CLUSTER_UPLINK=$dir/uplink
ln -s "$self" "$CLUSTER_UPLINK"
touch "$CLUSTER_UPLINK.net"
mount -n --bind /proc/self/ns/net "$CLUSTER_UPLINK.net"

unset "${!AWS_@}" "${!MINIO_@}" {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
export AWS_ENDPOINT_URL=http://$address:$port AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true
export AWS_ACCESS_KEY_ID=ckpt-test AWS_SECRET_ACCESS_KEY=made-up-secret-of-the-tests
export AWS_SHARED_CREDENTIALS_FILE=/dev/null S3TEST_ENDPOINT=$AWS_ENDPOINT_URL

# The objects lie in memory, and vanish with the cluster, as the server does.
mkdir -p "$CLUSTER_DIR/minio/ckpt"
MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY MINIO_SITE_REGION=$AWS_REGION \
	MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CI_CD=on \
	"$minio" server --quiet --address $address:$port --certs-dir "$dir/certs" "$CLUSTER_DIR/minio" >"$dir/log" 2>&1 &

ready() (
	exec 3<>/dev/tcp/$address/$port || exit
	printf 'GET /minio/health/cluster HTTP/1.0\r\n\r\n' >&3
	read -r _ status _ <&3 && [[ $status == 200 ]]
)
until ready 2>/dev/null; do
	if ! kill -0 $! 2>/dev/null || ((SECONDS > 60)); then die "MinIO did not start: $(<"$dir/log")"; fi
	sleep 0.1
done
"$@"
