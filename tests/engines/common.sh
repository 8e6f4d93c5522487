# shellcheck shell=bash
# What the cases of both engines share. They run in an empty folder, as process 1.
set -euo pipefail

if [ $$ -ne 1 ]; then
    echo "This changes mounts and networks. Start it through tests/engines/run." >&2
    exit 1
fi

HERE="$REPOSITORY/tests/engines"
# The one machine's address, which pods can reach too.
NODE=10.10.0.1
ip link set lo up
ip address add "$NODE/32" dev lo
mkdir logs

fail() {
    echo "FAILED: $*" >&2
    [ ! -f output ] || cat output >&2
    exit 1
}

# daemon NAME COMMAND...
daemon() {
    "${@:2}" >"logs/$1" 2>&1 &
}

# within SECONDS COMMAND...: tries it until it succeeds.
within() {
    local end=$((SECONDS + $1))
    until "${@:2}" >logs/try 2>&1; do
        if [ $SECONDS -ge $end ]; then
            tail -n 5 logs/* >&2
            fail "not within $1 s: ${*:2}"
        fi
        sleep 0.3
    done
}

# A relay with known faults: it withholds speaker 0's second message from everyone, and sends
# speaker 1's third twice. GET / counts its connections.
start_server() {
    cp -r "$HERE/scenario" .
    daemon server node "$REPOSITORY/tests/servers/ws.js" "
        const listen = server.listen.bind(server);
        server.listen = () => listen(8080, '$NODE');
        on.request = () => all().length;
        on.message = (socket, text) => {
            const { name, number } = JSON.parse(text);
            const copies = { 'ann 1': 0, 'bob 2': 2 }[name + ' ' + number] ?? 1;
            for (let n = 0; n < copies; n++) others(socket).forEach((other) => other.send(text));
        };" < <(sleep infinity)
    within 20 connections_are 0
}

connections_are() {
    [ "$(busybox wget -qO- -Y off "http://$NODE:8080/")" = "$1" ]
}

# Starts the scenario in the background, with these further arguments.
start_run() {
    rm -rf out
    # Without job control, bash would have it ignore SIGINT.
    env --default-signal=INT chatstorm run "scenario/${SCENARIO:-room}.yaml" \
        --target "ws://$NODE:8080" --threads 1 --out out "$@" >output 2>&1 &
    run=$!
}

# The same, but it lasts minutes; returns once all its users are talking.
start_long_run() {
    start_run --set messages=1000 "$@"
    within 90 connections_are 23
    sleep 2
}

has_ended() {
    ! kill -0 "$run"
}

# ends_with CODE [SECONDS]
ends_with() {
    local code=0
    within "${2:-120}" has_ended
    wait "$run" || code=$?
    [ "$code" -eq "$1" ] || fail "exit code $code, not $1"
}

said() {
    grep -Eq -- "$1" output || fail "the output lacks: $1"
}

# result_has JQ_CONDITION
result_has() {
    jq -e "$1" out/result.json >/dev/null || fail "result.json does not have $1"
}

# 3 speakers send 10 messages each to 22 others, and the server's two faults touch 22 deliveries each.
audit_is_exact() {
    local counts
    counts="$(jq -c '.runs[0].delivery | {published, expected, delivered, lost, duplicated}' out/result.json)"
    [ "$counts" = '{"published":30,"expected":660,"delivered":638,"lost":22,"duplicated":22}' ] ||
        fail "the audit is $counts"
}

# Runs the named cases, or else every function whose name starts with case_.
run_cases() {
    local name start names=("$@")
    [ $# -gt 0 ] || mapfile -t names < <(compgen -A function case_ | cut -c6-)
    for name in "${names[@]}"; do
        start=$SECONDS
        "case_$name"
        echo "ok  $(basename "$0" .sh): $name ($((SECONDS - start)) s)"
    done
}
