#!/bin/bash
# Runs a program that calls Tick through as many allocations as it needs:
#
#   sbatch job.sbatch ./heat -dir run -n 512 -steps 1000000 -every 0
#
# The program asks for another one by exiting with 75, which it does when
# Store.Stopped is StopSignal or StopDeadline. Any other status ends the job.
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Five minutes before the limit, to the ranks: with B: only this shell gets it.
#SBATCH --signal=USR2@300
set -u
: "${1:?usage: sbatch job.sbatch PROGRAM [ARGUMENT]...}"
restarts=${SLURM_RESTART_COUNT:-0}

# Going back to a chosen step once must not undo the work of each allocation.
((restarts == 0)) || unset CKPT_RESTORE_STEP

# Slurm sets SLURM_JOB_END_TIME from 23.02 on. A job without a limit has no end.
if [[ -z ${CKPT_DEADLINE:-}${SLURM_JOB_END_TIME:-} ]]; then
	read -r limit end < <(SLURM_TIME_FORMAT=%s squeue -h -j "$SLURM_JOB_ID" -o '%l %e')
	if [[ $limit != UNLIMITED && $end =~ ^[0-9]+$ ]]; then export CKPT_DEADLINE=$end; fi
fi

# With KillOnBadExit, the first rank to exit with 75 gets the others killed, and srun
# reports their death. So each rank runs under this, which turns 75 into a file.
task() {
	local request=$1 named=${CKPT_SIGNALS:-} signal interrupted=yes status
	shift
	# Slurm may signal only this shell, and not its child.
	for signal in USR1 USR2 TERM ${named//[,\"\']/ }; do
		# shellcheck disable=SC2064 # the name is fixed now, the process later
		trap "interrupted=yes; kill -$signal \$!" "$signal" 2>/dev/null
	done
	"$@" <&0 &
	while [[ $interrupted ]]; do
		interrupted=
		wait $!
		status=$?
	done
	((status == 75)) && { [[ -e $request ]] || : >"$request"; } && return 0
	return "$status"
}
request=$PWD/.requeue-$SLURM_JOB_ID-$restarts

# Add your site's options, such as --mpi=pmix.
srun bash -c "$(declare -f task); task \"\$@\"" task "$request" "$@"
status=$?
rm "$request" 2>/dev/null && ((status == 0 || status > 128)) && status=75 # unless a rank has failed
((status == 75)) || exit "$status"

# A limit keeps a job that makes no progress from using up the account.
if ((restarts >= ${MAX_REQUEUES:-100})); then
	echo "job.sbatch: giving up after $restarts requeues; raise MAX_REQUEUES" >&2
	exit "$status"
fi
exec scontrol requeue "$SLURM_JOB_ID"
