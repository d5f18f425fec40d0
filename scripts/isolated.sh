#!/bin/sh
# Usage: isolated.sh COMMAND [ARG]...
#
# Runs COMMAND with no route out where namespaces are allowed, which keeps a
# launcher's ports off the network, and plainly elsewhere.
cluster=$(dirname "$0")/cluster.sh
if "$cluster" test -d "${TMPDIR:-/tmp}" 2>/dev/null; then
	exec "$cluster" "$@"
fi
exec "$@"
