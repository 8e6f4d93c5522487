#!/usr/bin/env bash
# The GitHub Action's command. It takes the inputs of action.yml as upper-case environment variables.
set -euo pipefail

out="${OUT:-chatstorm-report}"
if [ -n "${OLD:-}" ]; then
    arguments=(compare "--old=$OLD" "--new=${TARGET:-}")
elif [ -n "${API:-}" ] && [ -z "${SCENARIO:-}" ]; then
    arguments=(checkup ${TARGET:+"--target=$TARGET"})
else
    arguments=(run ${TARGET:+"--target=$TARGET"})
fi
if [ -e "${BASELINE:-}" ]; then
    arguments+=("--baseline=$BASELINE")
elif [ -n "${BASELINE:-}" ]; then
    echo "::warning::There is no baseline yet, so only the gates are judged." >&2
fi
arguments+=(${API:+"--api=$API"} ${ROUNDS:+"--rounds=$ROUNDS"} "--out=$out")
while IFS= read -r line; do arguments+=(${line:+"--set=$line"}); done <<<"${SET:-}"
while IFS= read -r line; do arguments+=(${line:+"$line"}); done <<<"${ARGS:-}"

# A verdict that an earlier step left must not stand for a run that is refused.
rm -f -- "$out/summary.md" "$out/junit.xml"
code=0
"${CHATSTORM:-chatstorm}" "${arguments[@]}" -- ${SCENARIO:+"$SCENARIO"} || code=$?

case "$code" in
    0) verdict=pass ;;
    1) verdict=fail ;;
    2) verdict=refused ;;
    129 | 130 | 143) verdict=interrupted ;;
    *) verdict=invalid ;;
esac
echo "verdict=$verdict" >>"${GITHUB_OUTPUT:-/dev/null}"
if [ -e "$out/summary.md" ]; then
    cat -- "$out/summary.md" >>"${GITHUB_STEP_SUMMARY:-/dev/null}"
fi
exit "$code"
