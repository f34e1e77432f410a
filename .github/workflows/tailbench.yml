name: tailbench

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  push:
    branches: [main, master]

permissions: {}

concurrency:
  group: tailbench-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # The candidate is built and run only here, with a read-only token that is not stored, and no secret.
  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - name: Take the judge from the base
        run: git checkout --quiet --detach HEAD^1
      - uses: ./.github/actions/gate
        with:
          # Only the act of labelling counts, so an acceptance does not cover later pushes.
          accept: ${{ github.event.action == 'labeled' && github.event.label.name == 'tailbench-accept' }}

  # This job can write, so it checks nothing out. A fork's token cannot, and it has the job summary.
  comment:
    needs: gate
    if: >-
      !cancelled() && github.event_name == 'pull_request' &&
      github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        id: download
        continue-on-error: true
        with:
          name: tailbench
      - name: Write or update the one comment
        if: steps.download.outcome == 'success'
        continue-on-error: true
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          mark='<!-- tailbench -->'
          { echo "$mark"; head -c 60000 summary.md; } >comment.md
          api=repos/$GITHUB_REPOSITORY/issues
          ours=".[] | select(.user.login == \"github-actions[bot]\" and (.body | startswith(\"$mark\"))) | .id"
          id=$(gh api --paginate "$api/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [[ -n $id ]]; then
            gh api --silent --method PATCH "$api/comments/$id" --field body=@comment.md
          else
            gh api --silent --method POST "$api/$NUMBER/comments" --field body=@comment.md
          fi

  # A pull request can read its base's cache, and no other's.
  cache:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: tailbench run smoke --clock virtual
