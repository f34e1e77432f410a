name: The tailbench gate
description: >
  Judges a pull request by the tool and the rules of its base. Check out the merge commit with
  fetch-depth 2 and then its first parent, so that this file is the base's too.

inputs:
  folder:
    description: The project's folder, from the top of the repository.
    default: .
  accept:
    description: Whether a maintainer has accepted a regression, a broken limit or a level's removal.
    default: "false"
  require-improvement:
    description: Whether anything short of `improved` fails.
    default: "false"
  class:
    description: quick, small, full or publish.
    default: small
  cache:
    description: Whether to cache the tool and the programs' libraries.
    default: "true"

runs:
  using: composite
  steps:
    - uses: ./.github/actions/setup
      with:
        folder: ${{ inputs.folder }}
        cache: ${{ inputs.cache }}

    - name: Judge the pull request
      shell: bash
      working-directory: ./${{ inputs.folder }}
      env:
        ACCEPT: ${{ inputs.accept }}
        REQUIRE_IMPROVEMENT: ${{ inputs.require-improvement }}
        CLASS: ${{ inputs.class }}
      run: |
        out=$RUNNER_TEMP/tailbench-results
        mkdir -p "$out"
        if ! git rev-parse --quiet --verify "$GITHUB_SHA^2" >/dev/null; then
          echo "::error::The gate needs a pull request's merge commit, checked out with fetch-depth: 2."
          exit 10
        elif [[ $(git rev-parse HEAD) != "$(git rev-parse "$GITHUB_SHA^1")" ]]; then
          echo "::error::The gate must run from the base. Run 'git checkout --detach HEAD^1' before it."
          exit 10
        fi
        flags=(--base HEAD --branch "$GITHUB_SHA" --class "$CLASS" --out "$out")
        [[ $ACCEPT != true ]] || flags+=(--accept)
        [[ $REQUIRE_IMPROVEMENT != true ]] || flags+=(--require-improvement)
        # An error can quote the program, so the runner reads no commands until it is over.
        token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$token"
        status=0
        { tailbench gate "${flags[@]}" >"$out/summary.md"; } 2>&1 || status=$?
        echo "::$token::"
        cat "$out/summary.md" >>"$GITHUB_STEP_SUMMARY"
        exit "$status"

    - if: always()
      uses: actions/upload-artifact@v7
      with:
        name: tailbench
        path: ${{ runner.temp }}/tailbench-results
        overwrite: true
