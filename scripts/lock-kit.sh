#!/usr/bin/env bash
# Cuts Cargo.lock down to what programs are built against. Run it when their dependencies or the version change.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cargo run --quiet --bin tailbench -- init "$work" >/dev/null
cp Cargo.lock "$work"
cargo update --quiet --workspace --manifest-path "$work/Cargo.toml"
cp "$work/Cargo.lock" agent/kit/kit.lock
