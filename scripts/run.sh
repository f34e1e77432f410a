#!/usr/bin/env bash
# Builds tailbench, then replays a scenario: scripts/run.sh SCENARIO [flags of `tailbench run`]
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
exec cargo run --quiet --release --manifest-path "$root/Cargo.toml" --bin tailbench -- run "$@"
