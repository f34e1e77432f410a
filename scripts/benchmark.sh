#!/usr/bin/env bash
# Prints the table of docs/performance.md: scripts/benchmark.sh [virtual] [verdict] [wall] [scale]
# The peers go under target/peers, unless oha is already on the PATH. Keep the host quiet meanwhile.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

peers=$PWD/target/peers
export PATH=$peers/bin:$peers/python/bin:$PATH

[[ -x $peers/python/bin/pip ]] || python3 -m venv "$peers/python"
"$peers/python/bin/pip" install --quiet --disable-pip-version-check 'simpy==4.*'
cargo install --quiet --locked --root "$peers" --target-dir "$peers/build" --path benchmarks/turmoil
command -v oha >/dev/null ||
    cargo install --quiet --locked --root "$peers" --version 1.17.0 oha ||
    echo "oha could not be installed, so the table will say so; put one on the PATH" >&2

cargo bench --quiet --bench speed -- "$@"
