# Copy to .github/workflows/, and set the variables. It needs no GPU: kernels run on the emulator.
name: kassay
on: [push, pull_request]

env:
  KASSAY_REPOSITORY: OWNER/kassay # where you get kassay
  TESTS: nvcc test_gelu.cu -o test_gelu && ./test_gelu # builds and runs the tests that you have
  KERNELS: gelu.cu # your sources
  LIBRARY: libgelu.so # as the binding names it
  BINDING: gelu.toml

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        id: kassay
        with:
          repository: ${{ env.KASSAY_REPOSITORY }}
          path: .kassay
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache/restore@v4
        id: wheel
        with:
          path: .kassay/dist
          key: kassay-${{ steps.kassay.outputs.commit }}
      - name: Build the wheel, once for each commit of kassay
        if: ${{ !steps.wheel.outputs.cache-hit }}
        run: .kassay/tools/wheel
      - uses: actions/cache/save@v4 # now, since a job that fails saves nothing at its end
        if: ${{ !steps.wheel.outputs.cache-hit }}
        with:
          path: .kassay/dist
          key: ${{ steps.wheel.outputs.cache-primary-key }}
      - name: Install kassay
        run: pip install .kassay/dist/*.whl
      - name: Find or fetch nvcc
        run: source .kassay/tools/setup.sh && find_nvcc && dirname "${nvcc:?}" >>"$GITHUB_PATH"
      - name: Run the tests
        run: kassay run --json kassay-run.json -- bash -e -c "$TESTS"
      - name: Check the values
        if: ${{ !cancelled() }}
        run: |
          read -ra sources <<<"$KERNELS"
          nvcc -shared -Xcompiler -fPIC -cudart shared -arch=sm_80 -lineinfo "${sources[@]}" -o "$LIBRARY"
          kassay check --bind "$BINDING" --json kassay-check.json
      - name: Post the summary
        if: ${{ !cancelled() }}
        run: |
          for report in kassay-*.json; do
            kassay report "$report" --html "${report%.json}.html" --markdown - >>"$GITHUB_STEP_SUMMARY"
          done
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: kassay
          path: kassay-*
