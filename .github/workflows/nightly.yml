# Runs the op suites and the models against their XFAIL lists, adds the night to the branch
# `nightly-history`, and publishes the report on GitHub Pages. See docs/reports.md.
name: Nightly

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
  run:
    name: ${{ matrix.suite }} ${{ matrix.shard }}
    runs-on: ubuntu-latest
    timeout-minutes: 330
    strategy:
      fail-fast: false
      matrix:
        suite: [models, onnx_node, torch_e2e]
        shard: [1, 2, 3, 4]
        # The backends that are not IREE, each in one part.
        include:
          - suite: onnx_node
            shard: runtimes
            options: -c onnxruntime -c openvino
          - suite: torch_e2e
            shard: inductor
            options: -c inductor --sample 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install
        # PyPI's torch for Linux brings gigabytes of CUDA, so the CPU wheel comes first.
        run: |
          python -m pip install torch --index-url https://download.pytorch.org/whl/cpu
          python -m pip install --editable ".[models,openvino]"
      - uses: actions/cache@v5
        if: ${{ matrix.suite == 'models' }}
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ matrix.shard }}-${{ hashFiles('suites/models/models.toml') }}
      - name: Run
        # Less than the job has, so that what is done by then is uploaded.
        timeout-minutes: 300
        env:
          COMMAND: ${{ matrix.suite == 'models' && 'sweep' || 'run' }}
          SUITE: ${{ matrix.suite }}
          OPTIONS: ${{ matrix.options || format('--shard {0}/4', matrix.shard) }}
        run: |
          read -ra options <<< "$OPTIONS"
          harness "$COMMAND" "$SUITE" "${options[@]}" --no-cache --out reports/shard
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.suite }}-shard-${{ matrix.shard }}
          overwrite: true
          # A failure's bytecode holds all of the model's weights.
          path: |
            reports/shard
            !reports/shard/**/*.mlirbc

  # Its cases are new each night, so they are no part of the history.
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install
        run: |
          python -m pip install torch --index-url https://download.pytorch.org/whl/cpu
          python -m pip install --editable ".[torch]"
      - name: Fuzz
        run: harness fuzz -c native-cpu --seed "$(date -u +%Y%m%d)" --budget 30m --no-cache --out reports/fuzz
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: fuzz
          path: reports/fuzz

  report:
    needs: run
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write
    outputs:
      built: ${{ steps.page.outcome == 'success' }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: python -m pip install --editable .
      - uses: actions/download-artifact@v8
        with:
          pattern: "*-shard-*"
          path: reports/tonight
      - name: Add the night to the history
        run: |
          if git ls-remote --exit-code --heads origin nightly-history; then
            git fetch --depth 1 origin nightly-history
            git worktree add -B nightly-history reports/nightly FETCH_HEAD
          else
            git worktree add --detach reports/nightly
            git -C reports/nightly switch --orphan nightly-history
          fi
          night=$(date -u +%F)
          mkdir -p reports/tonight
          cd reports/nightly
          rm -rf "$night"
          mv ../tonight "$night"
          printf '%s\n' 20* | head -n -365 | xargs -r rm -rf
      - name: Write the report
        id: report
        run: |
          harness report reports/nightly --out reports/site
          cat reports/site/report.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the results
        # Only results that the report could read, and none of the failures' files, which are large.
        if: ${{ github.ref_name == github.event.repository.default_branch || github.event_name == 'schedule' }}
        working-directory: reports/nightly
        run: |
          git add --all -- '*/results.jsonl' '*/run.json'
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --allow-empty --message "Add the night of $(date -u +%F)"
          git push origin nightly-history
      - uses: actions/upload-pages-artifact@v5
        id: page
        if: ${{ !cancelled() && steps.report.outcome == 'success' }}
        with:
          path: reports/site
          retention-days: 14
      - name: Compare with the night before
        run: |
          nights=(reports/nightly/20*)
          if [ "${#nights[@]}" -gt 1 ]; then
            status=0
            harness diff reports/nightly --markdown reports/diff.md || status=$?
            if [ -f reports/diff.md ]; then cat reports/diff.md >> "$GITHUB_STEP_SUMMARY"; fi
            exit "$status"
          fi

  publish:
    needs: report
    # A night with a regression is the one that people most want to see.
    if: ${{ !cancelled() && needs.report.outputs.built == 'true' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v5
        id: deployment
