# shellcheck shell=bash source-path=SCRIPTDIR
# The cases on Kubernetes. Runs are submitted with only the rights of the Role that we ship, to a
# namespace that enforces the "restricted" standard.
. "$REPOSITORY/tests/engines/common.sh"
. "$HERE/start-kubernetes.sh"

for namespace in open load; do
    kubectl create namespace $namespace
    kubectl config set-context admin --namespace=$namespace
    kubectl apply -f "$REPOSITORY/integrations/kubernetes-role.yaml"
    kubectl create rolebinding tester --role=chatstorm --user=tester
    within 30 kubectl get serviceaccount default
done >/dev/null
kubectl label namespace load pod-security.kubernetes.io/enforce=restricted >/dev/null
start_server

SMALL=(--workers 4 --worker-cpu 50m --redis-image localhost/redis:test)
IMAGE=(--image localhost/chatstorm:test)
TESTER=(--on kubernetes --context tester)
USUAL=("${SMALL[@]}" "${IMAGE[@]}" "${TESTER[@]}" --namespace load)
OURS=(-l app.kubernetes.io/name=chatstorm)
KINDS=jobs,pods,secrets,services,configmaps,networkpolicies

nothing_is_left() {
    local left
    left="$(kubectl get $KINDS "${OURS[@]}" -A -o name)" && echo "$left" && [ -z "$left" ]
}

has_pod() {
    kubectl get pods -l "$1" -o name | grep -q .
}

kill_run() {
    disown "$run"
    kill -KILL "$run"
}

case_run() {
    start_run "${USUAL[@]}"
    ends_with 1
    audit_is_exact
    result_has '[.runs[0].workers[].host | scan("worker-[0-9]")] == ["worker-0", "worker-1", "worker-2", "worker-3"]'
    within 20 nothing_is_left
}

case_two_rounds_through_a_login_plugin() {
    start_run "${SMALL[@]}" "${IMAGE[@]}" --on kubernetes --context plugin --namespace load --rounds 2
    ends_with 1
    result_has '[.runs[].delivery.delivered] == [638, 638]'
    within 20 nothing_is_left
}

case_own_redis_and_host_network() {
    daemon redis redis-server --bind "$NODE" --save '' --requirepass "open/\$(sesame)"
    local redis=$!
    CHATSTORM_REDIS_PASSWORD="open/\$(sesame)" start_run "${SMALL[@]}" "${IMAGE[@]}" "${TESTER[@]}" \
        --namespace open --host-network --redis "redis://$NODE"
    within 30 connections_are 23
    kubectl get pods,jobs -n open -o json >objects
    [ "$(jq -c '[.items[].spec.hostNetwork | values]' objects)" = '[true,true,true,true]' ] ||
        fail "there should be four pods, on the host's network"
    ends_with 1
    audit_is_exact
    ! grep -r sesame objects output out || fail "the password shows"
    within 20 nothing_is_left
    kill "$redis"
}

case_interrupted() {
    start_long_run "${USUAL[@]}"
    kill -INT "$run"
    ends_with 130 30
    result_has '.verdict == "interrupted" and .runs[0].delivery.delivered > 0'
    within 20 nothing_is_left
}

case_interrupted_while_starting() {
    start_run "${USUAL[@]}" --pod-patch <(echo 'redis: { spec: { nodeSelector: { no: node } } }')
    within 20 has_pod app.kubernetes.io/component=redis
    kill -INT "$run"
    ends_with 130 10
    within 20 nothing_is_left
}

case_killed_coordinator() {
    start_long_run "${USUAL[@]}"
    kill_run
    within 30 connections_are 0
    within 90 nothing_is_left
}

deadline_has_moved() {
    [ "$(kubectl get "$1" -o jsonpath='{.spec.activeDeadlineSeconds}')" -gt 600 ]
}

# No worker ever starts, so only the Job's deadline can end it. The test brings that forward.
case_killed_while_starting() {
    start_run "${USUAL[@]}" --pod-patch <(echo 'worker: { spec: { nodeSelector: { no: node } } }')
    within 30 has_pod app.kubernetes.io/component=worker
    local job
    job="$(kubectl get jobs -o name)"
    within 90 deadline_has_moved "$job"
    kill_run
    kubectl patch "$job" -p '{"spec": {"activeDeadlineSeconds": 1}}' >/dev/null
    within 60 nothing_is_left
}

case_deleted_worker() {
    start_long_run "${USUAL[@]}"
    kubectl delete pod -l batch.kubernetes.io/job-completion-index=2 --wait=false >/dev/null
    ends_with 3 30
    result_has '.verdict == "invalid" and any(.runs[0].invalid[]; test("[Ww]orker 2"))'
    result_has '.runs[0].delivery.delivered > 0'
    within 20 nothing_is_left
}

case_deleted_redis() {
    start_long_run "${USUAL[@]}"
    kubectl delete pod -l app.kubernetes.io/component=redis --wait=false >/dev/null
    ends_with 3 30
    result_has '.verdict == "invalid" and any(.runs[0].invalid[]; test("Redis"))'
    within 20 nothing_is_left
}

# refused PATTERN ARGUMENT...
refused() {
    start_run "${@:2}"
    ends_with 2 60
    said "$1"
    within 20 nothing_is_left
}

case_missing_image() {
    refused 'worker [0-3] .*cannot get the image localhost/missing:1' \
        "${SMALL[@]}" "${TESTER[@]}" --namespace load --image localhost/missing:1
}

case_no_room() {
    refused 'error: .*worker [0-3] .*has not started: .*Insufficient cpu' --workers 4 "${IMAGE[@]}" \
        "${TESTER[@]}" --namespace load --redis-image localhost/redis:test --worker-cpu 1000 \
        --wait-for-workers 35s
    said '^Still waiting: worker'
}

# The image has one program to run.
case_exec() {
    sed '$a\      - exec: [chatstorm, list]' scenario/room.yaml >scenario/exec.yaml
    SCENARIO='exec' start_run "${USUAL[@]}" --allow-exec
    ends_with 1
    audit_is_exact
    result_has '.runs[0].errors.total == 0'
    within 20 nothing_is_left
}

case_over_quota() {
    kubectl create quota few --hard=pods=3 >/dev/null
    refused 'only 2 of its 4 pods.*exceeded quota: few' "${USUAL[@]}"
    kubectl delete quota few >/dev/null
}

case_refusals() {
    refused '"tester" cannot list .* "default"' "${SMALL[@]}" "${TESTER[@]}"
    refused 'kubeconfig.*nowhere' "${SMALL[@]}" --on kubernetes --context nowhere
    refused 'nodeSelecter' "${USUAL[@]}" --pod-patch <(echo 'all: { spec: { nodeSelecter: {} } }')
    daemon redis redis-server --bind 127.0.0.1 --port 6380 --save ''
    refused 'pods cannot reach a Redis' "${USUAL[@]}" --redis redis://127.0.0.1:6380
    sed 's/:6443/:6444/' kubeconfig >unreachable
    KUBECONFIG=unreachable start_run "${USUAL[@]}"
    ends_with 2
    said 'API server is out of reach'
}

# apply_manifest NAMESPACE SCENARIO ARGUMENT...: waits for its end, and leaves its log in `output`.
apply_manifest() {
    local namespace=$1 coordinator=(-n "$1" -l app.kubernetes.io/component=coordinator)
    KUBECONFIG=/nonexistent chatstorm run "${@:2}" --target "ws://$NODE:8080" --print-manifest \
        "${SMALL[@]}" "${IMAGE[@]}" >manifest.yaml
    kubectl apply -n "$namespace" -f manifest.yaml >/dev/null
    within 120 kubectl wait --timeout=1s --for=condition=Failed jobs "${coordinator[@]}"
    kubectl logs --tail=-1 -c coordinator "${coordinator[@]}" >output
    [ "$(kubectl get pods "${coordinator[@]}" -o jsonpath='{..containerStatuses[0].state..exitCode}')" = 1 ] ||
        fail "the coordinator's exit code is not 1"
    within 30 kubectl wait --timeout=1s --for=condition=Complete -n "$namespace" jobs \
        -l app.kubernetes.io/component=worker
    kubectl delete -n "$namespace" -f manifest.yaml >/dev/null
    within 20 nothing_is_left
}

case_manifest() {
    apply_manifest load scenario/room.yaml --set "greeting=\$(CHATSTORM_RUN_ID) \$\$ on"
    said 'delivery +30 +660 +638 +22 +0 +22 '
    said '"text":"\$\(CHATSTORM_RUN_ID\) \$\$ on '
}

case_manifest_with_secret_and_volume() {
    rm -rf out
    mkdir -m 777 out
    sed 's/{{ greeting }}/{{ env.TOKEN }}/' scenario/room.yaml >scenario/private.yaml
    kubectl create secret generic -n open chatstorm-room --from-literal=TOKEN=hush-hush \
        --from-literal=CHATSTORM_REDIS_PASSWORD=open-sesame >/dev/null
    TOKEN=hush-hush apply_manifest open scenario/private.yaml --pod-patch <(echo "
        coordinator: { spec: { volumes: [{ name: results, emptyDir: null, hostPath: { path: $PWD/out } }] } }")
    audit_is_exact
    ! grep -r hush-hush manifest.yaml output out || fail "the token shows"
}

run_cases "$@"
