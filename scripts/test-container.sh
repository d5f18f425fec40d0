#!/bin/bash
# Usage: test-container.sh [GO-TEST-ARGUMENT]...
#
# Builds Dockerfile.mpi and runs the tests inside, by default with -short ./...
# Then kills one of two containers that share a job, and restarts the job.
#
#   ENGINE  the command of the engine (default: docker if it answers, or podman)
#   BASE    a Debian or Ubuntu image with Go, in place of the default bases
#
# The images ckpt and ckpt-build remain.
set -euo pipefail
cd "$(dirname "$0")/.."
(($#)) || set -- -short ./...

say() { printf '\n== %s\n' "$*"; }

die() {
	echo "test-container.sh: $*" >&2
	exit 1
}

[[ -n ${ENGINE:-} ]] || ! docker info &>/dev/null || ENGINE=docker
read -ra engine <<<"${ENGINE:-podman}"
command -v "${engine[0]}" >/dev/null || die "no docker or podman works here; install one, or set ENGINE"
engine() { "${engine[@]}" "$@"; }

say "Building the images"
build=(build -f Dockerfile.mpi --build-arg "BASE=${BASE:-}")
engine "${build[@]}" -t ckpt-build --target build .
engine "${build[@]}" -t ckpt .

say "The tests, as an ordinary user with the default /dev/shm"
# The shell stays, to reap orphans.
# shellcheck disable=SC2016
engine run --rm --network none ckpt-build \
	bash -c 'id && df -h /dev/shm && go test -count=1 -timeout 30m "$@"; exit' bash "$@"

name=ckpt-test-$$
log=$(mktemp)
clean_up() {
	for node in a b; do engine kill "$name-$node" && engine rm -f "$name-$node"; done
	engine network rm "$name"
	engine volume rm -f "$name"
	rm -f "$log"
}
trap 'set +e; clean_up &>/dev/null' EXIT
engine network create --internal "$name" >/dev/null
engine volume create "$name" >/dev/null
engine run --rm --network none -v "$name:/data" ckpt ssh-keygen -q -t ed25519 -N '' -f /data/key

# start_node NODE starts a container that accepts the key, and prints its address.
start_node() {
	engine run -d --name "$name-$1" --hostname "$1" --network "$name" -v "$name:/data" ckpt \
		/usr/sbin/sshd -D -e -f /dev/null -p 2222 -h /data/key -o AuthorizedKeysFile=/data/key.pub \
		-o StrictModes=no -o PasswordAuthentication=no -o PidFile=none >/dev/null
	engine inspect -f '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}' "$name-$1"
}

# heat HOSTS RANKS DIR STEPS runs the solver from container a.
heat() {
	engine exec "$name-a" timeout 300 mpirun -H "$1" -n "$2" --bind-to none \
		--mca pml ob1 --mca btl self,vader,tcp --mca mpi_yield_when_idle 1 \
		--mca plm_rsh_args '-p 2222 -i /data/key -o StrictHostKeyChecking=accept-new -o ConnectionAttempts=10 -o LogLevel=error' \
		heat -dir "$3" -n 48 -every 50 -steps "$4"
}

say "A job on 2 + 2 ranks, until its second container is killed"
a=$(start_node a)
b=$(start_node b)
heat "$a:2,$b:2" 4 run 1000000000 >"$log" 2>&1 &
job=$!
until grep -q '^saved step 100$' "$log"; do
	kill -0 $job 2>/dev/null || die "the solver ended before step 100: $(<"$log")"
	sleep 0.1
done
engine kill "$name-b" >/dev/null
wait $job || true
engine rm -f "$name-b" >/dev/null
saved=$(sed -n 's/^saved step //p' "$log" | tail -n 1)
echo "it had saved step $saved"

say "A restart on 1 + 2 ranks, with a new second container"
b=$(start_node b)
heat "$a:1,$b:2" 3 run $((saved + 150)) | tee "$log"
resumed=$(sed -n 's/^resumed from step \([0-9]*\) .*/\1/p' "$log")
((${resumed:-0} >= saved)) || die "the restart lost step $saved"
got=$(tail -n 1 "$log")
want=$(heat "$a:2" 2 reference $((saved + 150)) | tail -n 1)
[[ $got == *checksum* && $got == "$want" ]] || die "an undisturbed run ends with: $want"
engine exec "$name-a" ckpt verify run
say "An undisturbed run also ends with: $want"
