name: tailbench in shards

# One eval on several runners. The ref that this is started on is the base.
on:
  workflow_dispatch:
    inputs:
      candidate:
        description: The branch, tag or commit to judge
        required: true
      class:
        description: How thorough to be. publish needs runners with three physical cores
        type: choice
        options: [full, small, publish]
      shards:
        description: How many runners
        default: "5"

permissions:
  contents: read

env:
  # The project's folder, from the top of the repository. Each tailbench workflow has this line.
  FOLDER: .
  CLASS: ${{ inputs.class }}

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      plan: ${{ steps.plan.outputs.plan }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          folder: ${{ env.FOLDER }}
      - id: plan
        working-directory: ${{ env.FOLDER }}
        env:
          CANDIDATE: ${{ inputs.candidate }}
          SHARDS: ${{ inputs.shards }}
        run: |
          tailbench plan --shards="$SHARDS" --branch="$CANDIDATE" --base HEAD --class "$CLASS" >"$RUNNER_TEMP/plan.json"
          # As text, since an expression would print so large a number with an exponent.
          plan=$(jq -c '{seed: (.seed | tostring), shards, commit: .candidate.git_sha}' "$RUNNER_TEMP/plan.json")
          echo "plan=$plan" >>"$GITHUB_OUTPUT"

  shard:
    needs: plan
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.plan).shards }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          folder: ${{ env.FOLDER }}
      - working-directory: ${{ env.FOLDER }}
        env:
          SHARD: ${{ matrix.shard }}
          SEED: ${{ fromJSON(needs.plan.outputs.plan).seed }}
          COMMIT: ${{ fromJSON(needs.plan.outputs.plan).commit }}
        # An error can quote the program, so the log is not shown to the runner.
        run: |
          mkdir -p "$RUNNER_TEMP/shard"
          tailbench eval --shard "$SHARD" --seed "$SEED" --branch "$COMMIT" --base HEAD --class "$CLASS" \
            --out "$RUNNER_TEMP/shard" >"$RUNNER_TEMP/shard/log.txt" 2>&1
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ strategy.job-index }}
          path: ${{ runner.temp }}/shard
          overwrite: true

  merge:
    needs: [plan, shard]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          folder: ${{ env.FOLDER }}
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
      - working-directory: ${{ env.FOLDER }}
        run: tailbench merge "$RUNNER_TEMP/shards" --gate --format markdown >>"$GITHUB_STEP_SUMMARY" 2>/dev/null
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: tailbench
          path: ${{ env.FOLDER }}/results
          overwrite: true
