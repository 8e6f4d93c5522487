# shellcheck shell=bash
# A Slurm of one node.

hostname localhost
mkdir state spool
mungekey -c -k munge.key
daemon munge munged -F -f --key-file="$PWD/munge.key" --socket="$PWD/munge.sock" \
    --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" --log-file="$PWD/munge.log"
within 20 test -S munge.sock

export SLURM_CONF="$PWD/slurm.conf"
cat >"$SLURM_CONF" <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$PWD/munge.sock
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
# The node may claim more cores than the machine has.
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
EOF
daemon slurmctld slurmctld -D
daemon slurmd slurmd -D -N localhost

node_is_idle() {
    [ "$(sinfo -h -o %t)" = idle ]
}
within 60 node_is_idle
