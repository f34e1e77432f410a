name: Set up tailbench
description: Puts the tailbench that the checked-out commit calls for on the PATH.

inputs:
  cache:
    description: Whether to cache the tool and the programs' libraries.
    default: "true"

runs:
  using: composite
  steps:
    - name: Choose the toolchain
      id: key
      shell: bash
      run: |
        rustup toolchain install stable --profile minimal --no-self-update
        rustup default stable
        tool=$(git ls-tree HEAD -- .tailbench-version Cargo.toml Cargo.lock .github AGENTS.md agent docs harness ladder optimisers program/Cargo.toml scenarios)
        echo "key=$(echo "$tool $(rustc --version)" | sha256sum | cut -c1-32)" >>"$GITHUB_OUTPUT"

    - if: inputs.cache == 'true'
      uses: actions/cache@v4
      with:
        key: tailbench-${{ runner.os }}-${{ runner.arch }}-${{ steps.key.outputs.key }}
        path: ${{ runner.temp }}/tailbench

    - name: Install tailbench
      shell: bash
      run: |
        root=$RUNNER_TEMP/tailbench
        if [[ ! -x $root/bin/tailbench ]]; then
          pin=$(tr -d '[:space:]' 2>/dev/null <.tailbench-version || true)
          case $pin in
            "") source=(--path agent) ;;
            *"#"*) source=(--git "${pin%#*}" --rev "${pin##*#}" tailbench) ;;
            *) source=(--version "=$pin" tailbench) ;;
          esac
          cargo install --locked --root "$root" "${source[@]}"
        fi
        echo "$root/bin" >>"$GITHUB_PATH"
        echo "TAILBENCH_CACHE_DIR=$root/cache" >>"$GITHUB_ENV"
