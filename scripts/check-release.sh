#!/usr/bin/env bash
# Checks that HEAD can be published, and that both ways of installing it work once the checkout is gone.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'echo "This failed: $BASH_COMMAND" >&2' ERR
# Other crates are compiled once, for all three ways and for the checkout itself.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
export TAILBENCH_CACHE_DIR=$work/cache TAILBENCH_LOCK=$work/lock

git init --quiet "$work/checkout"
git archive HEAD | tar --extract --touch --directory "$work/checkout"
cd "$work/checkout"
git add --force .
git -c user.name=release -c user.email=release@localhost commit --quiet --message release
cp ladder/policies/fixed_hedge.rs "$work"

cargo package --quiet --locked --workspace --exclude program
tar --extract --strip-components 1 --one-top-level="$work/archive" --file "$(scripts/release.sh)"
# Cargo would take the build above for the one from git, and so not record where that came from.
cargo clean --quiet --release --package tailbench
cd "$work"
cargo install --quiet --locked --root installed --git "file://$work/checkout" tailbench
rm -rf checkout

installed/bin/tailbench init pinned >/dev/null 2>&1
grep --quiet --line-regexp "file://$work/checkout#[0-9a-f]\{40\}" pinned/.tailbench-version
test -s archive/share/man/man1/tailbench-eval.1
test -s archive/LICENSE-MIT
bash -n archive/share/bash-completion/completions/tailbench
for way in archive installed; do
    "$way/bin/tailbench" init "$way-repository" >/dev/null
    cp fixed_hedge.rs "$way-repository/program/src/main.rs"
    (cd "$way-repository" && "../$way/bin/tailbench" eval --class quick --seeds 4 --levels 3 --require-improvement >/dev/null)
done
echo "The packages, the archive and the install all work."
