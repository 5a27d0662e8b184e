# Copy to .github/workflows/, and set the four variables. It needs no GPU: kernels run on the emulator.
name: kassay
on: [push, pull_request]

env:
  KASSAY_REPOSITORY: OWNER/kassay # where you get kassay
  KERNELS: gelu.cu # your sources
  LIBRARY: libgelu.so # as the binding names it
  BINDING: gelu.toml

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ env.KASSAY_REPOSITORY }}
          path: .kassay
      - uses: actions/cache@v4
        with:
          path: ~/.cache/ccache
          key: kassay-${{ github.run_id }}
          restore-keys: kassay-
      - name: Build kassay, with nvcc
        run: .kassay/tools/quickstart --version
      - name: Build the kernels
        run: |
          source .kassay/tools/setup.sh && find_nvcc
          read -ra sources <<<"$KERNELS"
          "$nvcc" -shared -Xcompiler -fPIC -cudart shared -arch=sm_80 -lineinfo "${sources[@]}" -o "$LIBRARY"
      - name: Check
        run: .kassay/build/bin/kassay check --bind "$BINDING" --json kassay.json
      - name: Report
        if: ${{ !cancelled() }}
        run: .kassay/build/bin/kassay report kassay.json --html kassay.html --markdown - >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: kassay
          path: |
            kassay.json
            kassay.html
            kassay-findings
