name: tailbench cache

# A pull request can read the caches of its base and of the default branch, so this fills the latter.
# It is apart from the gate, whose job a push would skip: a skipped check counts as passed.
on:
  push:
    branches: ["**"]

permissions:
  contents: read

env:
  # The project's folder, from the top of the repository. Each tailbench workflow has this line.
  FOLDER: .

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  cache:
    if: github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          folder: ${{ env.FOLDER }}
      - working-directory: ${{ env.FOLDER }}
        run: tailbench run smoke --clock virtual
