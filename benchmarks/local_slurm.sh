#!/usr/bin/env bash
# Runs a command beside a single-node SLURM on loopback, which it starts and stops:
#   sudo benchmarks/slurm.sh snakemake --profile profiles/slurm
# Needs root and Debian's slurmctld, slurmd, slurm-client and munge.
set -euo pipefail

# Jobs read /etc/slurm whatever SLURM_CONF says, so it is replaced in a private mount namespace.
if [[ -z ${VOSFLOW_OWN_MOUNTS:-} ]]; then
    VOSFLOW_OWN_MOUNTS=1 exec unshare --mount "$0" "$@"
fi

state=$(mktemp -d)
daemons=()
stop() {
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    umount /etc/slurm || true
    rm -r "$state"
}
trap stop EXIT

chmod 755 "$state"
mkdir "$state"/{etc,control,spool}
cat >"$state/etc/slurm.conf" <<CONF
ClusterName=vosflow
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$state/munge.socket
SlurmUser=root
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
ReturnToService=2
StateSaveLocation=$state/control
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(nproc --all) RealMemory=$(free -m | awk '/^Mem/ {print $2 - 512}')
PartitionName=main Nodes=localhost Default=YES State=UP
CONF
mount --bind "$state/etc" /etc/slurm

mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munged.pid" --seed-file "$state/munged.seed" 2>"$state/munged.log" &
daemons+=($!)
sleep 1
slurmctld -D 2>"$state/slurmctld.log" &
daemons+=($!)
slurmd -D -N localhost 2>"$state/slurmd.log" &
daemons+=($!)

if ! timeout 60 bash -c 'until [[ $(sinfo -h -o %T 2>/dev/null) == idle ]]; do sleep 0.5; done'; then
    tail "$state"/*.log >&2
    exit 1
fi
"$@"
