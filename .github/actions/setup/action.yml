name: Set up tailbench
description: Puts the tailbench that the checked-out commit calls for on the PATH.

inputs:
  folder:
    description: The project's folder, from the top of the repository.
    default: .
  cache:
    description: Whether to cache the tool and the programs' libraries.
    default: "true"

runs:
  using: composite
  steps:
    # The registry's crate of this name is someone else's, so the only sources are git and a path.
    - name: Read the pin
      id: pin
      shell: bash
      env:
        FOLDER: ${{ inputs.folder }}
      run: |
        export LC_ALL=C
        if ! cd "./$FOLDER" 2>/dev/null; then
          echo "::error::This commit has no folder $FOLDER. Name the project's folder, from the top of the repository."
          exit 3
        fi
        refuse() {
          echo "::error::$FOLDER/.tailbench-version $1. Run 'tailbench init --upgrade DIR --pin URL#COMMIT' on the project's folder, with a git URL and a commit of 40 hex digits, and commit the result to the base branch."
          exit 3
        }
        pin=
        if [[ -f .tailbench-version ]]; then
          pin=$(sed -E '1s/^\xEF\xBB\xBF//; s/^\s+|\s+$//g; /^(#|$)/d' .tailbench-version)
          form='^[a-z][a-z0-9+]*://[^#[:space:][:cntrl:]]+#[0-9a-fA-F]{40}$'
          if [[ -z $pin ]]; then
            refuse "holds no pin"
          elif [[ $pin =~ ^[=v]?[0-9]+\.[0-9][-+.[:alnum:]]*$ ]]; then
            refuse "holds a registry version, and the registry's crate of this name is someone else's"
          elif [[ ! $pin =~ $form ]]; then
            refuse "is not one line of the form URL#COMMIT"
          fi
        elif [[ ! -f agent/Cargo.toml ]]; then
          refuse "is missing. If the project is elsewhere, set the 'folder' input"
        fi
        echo "pin=$pin" >>"$GITHUB_OUTPUT"

    - name: Choose the toolchain
      id: key
      shell: bash
      working-directory: ./${{ inputs.folder }}
      env:
        PIN: ${{ steps.pin.outputs.pin }}
      run: |
        rustup toolchain install stable --profile minimal --no-self-update
        rustup default stable
        tool=$(git ls-tree --full-name HEAD -- :/.github .cargo Cargo.toml Cargo.lock AGENTS.md agent docs harness ladder optimisers program/Cargo.toml scenarios)
        echo "key=$(echo "$PIN $tool $(rustc --version)" | sha256sum | cut -c1-32)" >>"$GITHUB_OUTPUT"

    - if: inputs.cache == 'true'
      uses: actions/cache@v6
      with:
        key: tailbench-${{ runner.os }}-${{ runner.arch }}-${{ steps.key.outputs.key }}
        path: ${{ runner.temp }}/tailbench

    - name: Install tailbench
      shell: bash
      working-directory: ./${{ inputs.folder }}
      env:
        PIN: ${{ steps.pin.outputs.pin }}
      run: |
        root=$RUNNER_TEMP/tailbench
        if [[ ! -x $root/bin/tailbench ]]; then
          if [[ -n $PIN ]]; then
            cargo install --locked --root "$root" --git "${PIN%#*}" --rev "${PIN##*#}" tailbench
          else
            cargo install --locked --root "$root" --path agent
          fi
        fi
        echo "$root/bin" >>"$GITHUB_PATH"
        echo "TAILBENCH_CACHE_DIR=$root/cache" >>"$GITHUB_ENV"
