# shellcheck shell=bash source-path=SCRIPTDIR
# The cases on Slurm.
. "$REPOSITORY/tests/engines/common.sh"
. "$HERE/start-slurm.sh"

daemon redis redis-server --bind 127.0.0.1 --save '' --requirepass open-sesame
export CHATSTORM_REDIS=redis://127.0.0.1:6379 CHATSTORM_REDIS_PASSWORD=open-sesame
start_server

queue_is_empty() {
    [ -z "$(squeue -h)" ]
}

case_run() {
    start_run --workers 4 --on slurm
    ends_with 1
    audit_is_exact
    within 20 queue_is_empty
}

case_batch_job() {
    rm -rf out
    sbatch --quiet --wait --ntasks 4 --output output --wrap \
        "chatstorm run scenario/room.yaml --target ws://$NODE:8080 --workers 4 --on slurm --out out" &
    run=$!
    ends_with 1
    audit_is_exact
}

case_interrupted() {
    start_long_run --workers 4 --on slurm
    kill -INT "$run"
    ends_with 130 30
    result_has '.verdict == "interrupted" and .runs[0].delivery.delivered > 0'
    within 20 queue_is_empty
}

case_killed_worker() {
    start_long_run --workers 4 --on slurm
    kill -KILL "$(scontrol listpids | awk '$5 == 2 { print $1 }')"
    ends_with 3 30
    result_has '.verdict == "invalid" and any(.runs[0].invalid[]; test("[Ww]orker 2"))'
    within 20 queue_is_empty
}

run_cases "$@"
