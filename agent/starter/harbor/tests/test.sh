#!/usr/bin/env bash
# Judges the agent's program by this image's own baseline, levels and rules.
set -euo pipefail

program=/app/program/src/main.rs
logs=/logs/verifier
most_bytes=$((16 << 20))

mkdir -p "$logs"
rm -f "$logs/reward.json" "$logs/reward.txt"

# To an eval these would be the caller's mistakes. Here they are the agent's.
if [[ -L $program || ! -f $program || ! -r $program ]] || (($(wc -c <"$program") > most_bytes)); then
    echo "$program is not an ordinary, readable file of at most 16 MiB, so the reward is 0." >&2
    echo '{"reward":0,"score":0,"valid":0,"extra_load":0,"disturbed":0}' >"$logs/reward.json"
    exit 0
fi

# Trials share a host, so the wall clock is used only for a program that computes enough to matter. If the host disturbs
# those replays, the eval is made again after a pause, for as long as there is time.
cd /tests/repository
patience_s=${TAILBENCH_VERIFIER_PATIENCE_S:-1800}
while true; do
    # Without --base, a repository that cannot be opened would give way to the levels inside the binary.
    # A rejected program has both a reward and a failing status, so the output decides.
    status=0
    reward=$(tailbench eval --file "$program" --base main --class "${TAILBENCH_VERIFIER_CLASS:-small}" --walls-if-needed \
        --timeout-s 3000 --format reward --out "$logs/results") || status=$?
    if [[ $reward != '{'*'"reward":'* ]]; then
        echo "tailbench ended with status $status and no reward. This was not the program's doing." >&2
        exit 1
    elif [[ $reward == *'"disturbed":0'* ]]; then
        echo "$reward" >"$logs/reward.json"
        exit 0
    elif ((SECONDS >= patience_s)); then
        echo "The host disturbed every eval for $SECONDS s, so there is no reward. This was not the program's doing." >&2
        exit 1
    fi
    sleep $((RANDOM % 60))
done
