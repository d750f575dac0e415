#!/bin/sh
# Tells this node's `switchd agent` of a job. In slurm.conf, name it as both Prolog= and Epilog=.
# A failing prolog drains the node, so this one always succeeds: an unmarked job is the lesser harm.
PATH=${PATH:-/usr/local/bin:/usr/bin:/bin}

if [ "$SLURM_SCRIPT_CONTEXT" = epilog_slurmd ]; then
	switchd agent remove "$SLURM_JOB_ID"
	[ -z "$SLURM_JOB_SLUID" ] || switchd agent remove "$SLURM_JOB_SLUID"
	exit 0
fi

# Each squeue is a request to the controller, from every node of every job. With no job= rule, set name to nothing.
ask() { squeue --noheader --jobs "$SLURM_JOB_ID" "$@" | head -n 1; }
ranks=${SLURM_JOB_NTASKS:-$(ask --Format NumTasks | tr -d ' ')}
tenant=${SLURM_JOB_ACCOUNT:-$(ask --format %a)}
name=$(ask --format %j)

# From Slurm 26.05 the cgroup is named for the SLUID, unless cgroup.conf has CgroupJobIdPaths=yes.
add() { switchd agent add "$1" --cgroup="system.slice/*slurmstepd.scope/$2" --ranks="$ranks" --tenant="$tenant" --job="$name"; }
add "$SLURM_JOB_ID" "job_$SLURM_JOB_ID"
[ -z "$SLURM_JOB_SLUID" ] || add "$SLURM_JOB_SLUID" "$SLURM_JOB_SLUID"
exit 0
