#!/bin/sh
# Tells this node's `switchd agent` of a job. In slurm.conf, name it as both Prolog= and Epilog=.
# A failing prolog drains the node, so this one always succeeds: an unmarked job is the lesser harm.
PATH=${PATH:-/usr/local/bin:/usr/bin:/bin}

# Slurm discards what a successful prolog prints, so failures go to the system's log.
agent() {
	said=$(switchd agent "$@" 2>&1) || logger -t braid-prolog -p daemon.warning -- "job $SLURM_JOB_ID: $said"
	exit 0
}

[ "$SLURM_SCRIPT_CONTEXT" != epilog_slurmd ] || agent remove "$SLURM_JOB_ID"

# From Slurm 26.05 the cgroup is named for the SLUID, unless cgroup.conf has CgroupJobIdPaths=yes.
scope='*.slice/*slurmstepd.scope'
set -- --cgroup="$scope/job_$SLURM_JOB_ID"
[ -z "$SLURM_JOB_SLUID" ] || set -- "$@" --cgroup="$scope/$SLURM_JOB_SLUID"

# A job that asked only for nodes has no count of tasks, and srun gives it one on each.
agent add "$SLURM_JOB_ID" "$@" --ranks="${SLURM_JOB_NTASKS:-${SLURM_JOB_NUM_NODES:-1}}" --tenant="$SLURM_JOB_ACCOUNT"
