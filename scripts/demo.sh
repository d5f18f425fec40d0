#!/bin/bash
# Usage: demo.sh
#
# Kills a running solver, restarts it on fewer ranks, and shows that it ends
# with the same bits as a run that nobody disturbed. `make demo` builds the
# programs first.
set -euo pipefail
cd "$(dirname "$0")/.."
unset "${!CKPT_@}"

work=$(mktemp -d)
launcher=''
trap '[[ -z $launcher ]] || kill -KILL "$launcher" 2>/dev/null || true; rm -rf "$work"' EXIT

say() { printf '\n== %s\n' "$*"; }

die() {
	echo "demo.sh: $*" >&2
	exit 1
}

# heat RANKS DIR replaces the calling subshell with the solver's launcher.
heat() { exec scripts/isolated.sh scripts/mpirun.sh -n "$1" bin/heat -dir "$2" -n 96 -steps 400 -every 50; }

# ranks_below PID prints the ids of the solver's processes that descend from PID.
ranks_below() {
	local child
	for child in $(pgrep -P "$1"); do
		if [[ /proc/$child/exe -ef bin/heat ]]; then echo "$child"; else ranks_below "$child"; fi
	done
}

checksum() { sed -n 's/^step [0-9]* checksum //p' "$1"; }

say "An undisturbed run on 2 ranks"
(heat 2 "$work/reference") | tee "$work/reference.log"

say "The same problem on 4 ranks, until one is killed"
exec {output}< <(heat 4 "$work/checkpoints" 2>"$work/killed.log")
launcher=$! victim=''
while read -r -u "$output" line; do
	[[ -n $victim ]] || echo "$line"
	if [[ -z $victim && $line == "saved step 100" ]]; then
		victim=$(ranks_below "$launcher" | tail -n 1)
		kill -KILL "$victim"
		echo "sent SIGKILL to the rank with process id $victim"
	fi
done
status=0
wait "$launcher" || status=$?
launcher=''
[[ -n $victim ]] || die "the solver ended before step 100: $(<"$work/killed.log")"
((status != 0)) || die "the solver finished before the signal arrived"
echo "the job died with exit status $status"

say "A restart on 3 ranks"
(heat 3 "$work/checkpoints") | tee "$work/restart.log"
grep -q '^resumed from step' "$work/restart.log" || die "the solver started afresh"

want=$(checksum "$work/reference.log") got=$(checksum "$work/restart.log")
[[ -n $want && $got == "$want" ]] || die "the checksums differ: $want undisturbed, $got restarted"
say "Both runs end with checksum $got"

say "ckpt ls"
bin/ckpt ls "$work/checkpoints"
say "ckpt verify"
bin/ckpt verify "$work/checkpoints"
