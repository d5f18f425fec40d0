#!/bin/bash
# Usage: with-slurm.sh COMMAND [ARG]...
#
# The --slurm option of cluster.sh. Logs are in $CLUSTER_DIR/slurm.
set -euo pipefail
state=${CLUSTER_DIR:?use cluster.sh --slurm}/slurm
read -ra hosts <<<"$CLUSTER_HOSTS"
mkdir -p "$state"/{controller,munge}
trap 'tail -n 8 "$state"/*.log >&2' ERR

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=ckpt
SlurmctldHost=head
SlurmUser=root
AuthType=auth/munge
# A requeued job waits until its old credential has expired.
AuthInfo=socket=$state/munge/socket,cred_expire=10
StateSaveLocation=$state/controller
SlurmctldPidFile=$state/controller.pid
SlurmctldLogFile=$state/controller.log
SlurmdSpoolDir=$state/spool.%n
SlurmdPidFile=$state/%n.pid
SlurmdLogFile=$state/%n.log
TmpFS=$TMPDIR
MailProg=/bin/true

# Nodes have no cgroups of their own, and claim more CPUs than there are.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU

SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=5
# As at some sites, the first task to exit with an error ends the others.
KillOnBadExit=1
ReturnToService=2
NodeName=${CLUSTER_HOSTS// /,} CPUs=8 RealMemory=2000
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
END
echo CgroupPlugin=cgroup/v1 >"$state/cgroup.conf"

mungekey --create --keyfile "$state/munge/key"
munged --force --socket "$state/munge/socket" --key-file "$state/munge/key" \
	--log-file "$state/munge.log" --pid-file "$state/munge/pid" --seed-file "$state/munge/seed"
slurmctld -c
for host in "${hosts[@]}"; do
	mkdir "$state/spool.$host"
	"$CLUSTER_DIR/on-node" "$host" slurmd -N "$host"
done

all_idle() { [[ $(sinfo -h -t idle -o %D) == "${#hosts[@]}" ]]; }
until all_idle || ((SECONDS > 30)); do sleep 0.2; done
all_idle

# Launchers start ranks through Slurm from here on.
unset OMPI_MCA_plm_rsh_agent PRTE_MCA_plm_ssh_agent HYDRA_LAUNCHER HYDRA_LAUNCHER_EXEC
exec "$@"
