name: tailbench

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]

permissions: {}

env:
  # The project's folder, from the top of the repository. Each tailbench workflow has this line.
  FOLDER: .

# A push cancels the run of the push before it. A label's run is in a group of its own.
concurrency:
  group: ${{ github.workflow }}-${{ github.event.label && github.run_id || github.ref }}
  cancel-in-progress: true

jobs:
  # The candidate is built and run only here, with a read-only token that is not stored, and no secret.
  # This job has no `if` and no `needs`, since a skipped check counts as passed.
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      actions: read
      contents: read
    outputs:
      repeated: ${{ steps.label.outputs.repeated }}
    steps:
      # Every label starts a run, whose check replaces the commit's last one. So unless a maintainer
      # is giving or withdrawing an acceptance, this run repeats that result and measures nothing.
      - name: Weigh the label
        id: label
        if: github.event.label
        timeout-minutes: 45
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          ACTION: ${{ github.event.action }}
          OUR_LABEL: ${{ github.event.label.name == 'tailbench-accept' }}
          SENDER: ${{ github.event.sender.login }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          ask() {
            local pause answer
            for pause in 2 10 0; do
              if answer=$(gh api "repos/$GITHUB_REPOSITORY/$1" --jq "$2"); then
                echo "$answer"
                return
              fi
              sleep "$pause"
            done
            return 1
          }

          # The result of the latest earlier run on this commit, once it has one.
          workflow=$(ask "actions/runs/$GITHUB_RUN_ID" .workflow_id)
          earlier=$(ask "actions/workflows/$workflow/runs?event=pull_request&head_sha=$COMMIT&per_page=100" \
            ".workflow_runs | map(select(.id < $GITHUB_RUN_ID)) | sort_by(.run_started_at, .id) | reverse | .[].id")
          result=
          for run in $earlier; do
            while true; do
              status=$(ask "actions/runs/$run" .status)
              result=$(ask "actions/runs/$run/jobs" ".jobs[] | select(.name == \"$GITHUB_JOB\") | .conclusion // empty")
              [[ -z $result && $status != completed ]] || break
              sleep 30
            done
            [[ -z $result ]] || break
          done

          if [[ $OUR_LABEL == true ]]; then
            # The Maintain role is reported as `write`, and Triage as `read`.
            permission=$(ask "collaborators/$SENDER/permission" .permission) || permission=unknown
            if [[ $permission == admin || $permission == write ]]; then
              # Only the act of labelling counts, so an acceptance does not cover later pushes.
              [[ $ACTION != labeled ]] || echo "accept=true" >>"$GITHUB_OUTPUT"
              exit 0
            fi
            echo "::warning::Only someone with write access can accept or withdraw. The access of $SENDER is: $permission."
          fi

          if [[ -n $result ]]; then
            echo "repeated=true" >>"$GITHUB_OUTPUT"
            echo "This label changes nothing. The last result on this commit stands: $result, in $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$run" |
              tee -a "$GITHUB_STEP_SUMMARY"
            [[ $result == success ]] || exit 1
          fi

      - if: steps.label.outputs.repeated != 'true'
        uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - name: Take the judge from the base
        if: steps.label.outputs.repeated != 'true'
        run: git checkout --quiet --detach HEAD^1
      - if: steps.label.outputs.repeated != 'true'
        uses: ./.github/actions/gate
        timeout-minutes: 45
        with:
          folder: ${{ env.FOLDER }}
          accept: ${{ steps.label.outputs.accept == 'true' }}

  # This job can write, so it checks nothing out. A fork's token cannot, and it has the job summary.
  comment:
    needs: gate
    if: >-
      !cancelled() && needs.gate.outputs.repeated != 'true' &&
      github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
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
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          # A label's run outlives a later push, whose verdict is the one to show.
          head=$(gh api "repos/$GITHUB_REPOSITORY/pulls/$NUMBER" --jq .head.sha)
          [[ $head == "$COMMIT" ]] || exit 0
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
