# NOT YET RUN: this file was written with no access to GitHub's runners, so it starts only by hand.
# Once it passes, add `push` and `pull_request`, and update "Where it was tested" in docs/accuracy.md.
name: Other platforms
on: workflow_dispatch
permissions:
  contents: read
env:
  CARGO_INCREMENTAL: 0

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        # Direct3D 12 on WARP, Metal, and NEON with lavapipe.
        os: [windows-latest, macos-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    env:
      ORTHANT_TEST_REQUIRE: wgpu
      ORTHANT_TEST_BRIEF: 1
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable --no-self-update
      - name: Install lavapipe
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y libvulkan1 mesa-vulkan-drivers
      - name: Install DXC
        if: runner.os == 'Windows'
        run: |
          Invoke-WebRequest https://www.nuget.org/api/v2/package/Microsoft.Direct3D.DXC -OutFile "$env:RUNNER_TEMP/dxc.zip"
          Expand-Archive "$env:RUNNER_TEMP/dxc.zip" "$env:RUNNER_TEMP/dxc"
          "$env:RUNNER_TEMP\dxc\build\native\bin\x64" >> $env:GITHUB_PATH
      - run: cargo test --workspace --exclude orthant-python --no-fail-fast
      - if: ${{ !cancelled() }}
        shell: bash
        run: cargo run -p orthant-conformance --bin orthant-check | tee -a "$GITHUB_STEP_SUMMARY"

  android:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable --no-self-update && rustup target add aarch64-linux-android
      - run: cargo check -p orthant --features wgpu --target aarch64-linux-android
