name: Nightly model sweep

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: nightly

env:
  PIP_CONSTRAINT: constraints.txt

jobs:
  sweep:
    runs-on: ubuntu-latest
    timeout-minutes: 330
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --editable ".[models]"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ matrix.shard }}-${{ hashFiles('suites/models/models.toml') }}
      - name: Sweep
        # Less than the job has, so that what is done by then is uploaded.
        timeout-minutes: 300
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        run: harness sweep --shard "$SHARD" --no-cache --out reports/sweep
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          # A failure's bytecode holds all of the model's weights.
          path: |
            reports/sweep
            !reports/sweep/**/*.mlirbc

  report:
    needs: sweep
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --editable .
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: reports/tonight
      - uses: actions/cache/restore@v4
        with:
          path: reports/before
          key: sweep-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: sweep-
      - name: Merge the shards
        run: |
          harness report reports/tonight --out reports/merged
          cat reports/merged/report.md >> "$GITHUB_STEP_SUMMARY"
      - name: Compare with the night before
        run: |
          status=0
          if [ -d reports/before ]; then
            harness diff reports/before reports/tonight --markdown reports/merged/diff.md || status=$?
            cat reports/merged/diff.md >> "$GITHUB_STEP_SUMMARY"
          fi
          exit "$status"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            reports/merged
            reports/tonight
      - name: Keep tonight's results for tomorrow
        id: keep
        if: ${{ !cancelled() && hashFiles('reports/tonight/*/results.jsonl') != '' }}
        run: |
          rm -rf reports/before
          cp -r reports/tonight reports/before
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() && steps.keep.outcome == 'success' }}
        with:
          path: reports/before
          key: sweep-${{ github.run_id }}-${{ github.run_attempt }}
