#!/usr/bin/env bash
# Runs Orthant's programs on a GPU host that has no Rust.
#
#   run.sh                    the tests on every backend, each bench once, then the comparisons
#   run.sh PROGRAM [ARGS...]  one program of the bundle, such as: run.sh compare --device cuda
set -euo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)
programs=$bundle/programs-$(cksum <"$bundle/programs.tar.gz" | cut -d' ' -f1)
if [ ! -d "$programs" ]; then
  unpacking=$(mktemp -d "$programs.XXXXXX")
  tar -xzf "$bundle/programs.tar.gz" -C "$unpacking"
  mv -T "$unpacking" "$programs"
fi

# Here a missing backend is a failure, and the tests that need much memory run.
export ORTHANT_TEST_REQUIRE=${ORTHANT_TEST_REQUIRE-cuda,wgpu} ORTHANT_TEST_LARGE=${ORTHANT_TEST_LARGE-1}
if [ $# -gt 0 ]; then
  exec "$programs/$1" "${@:2}"
fi
"$programs/conformance" --format terse
"$programs/models" --format terse
"$programs/operations" --test
"$programs/own_cuda_stream"
"$programs/own_wgpu_device"
"$programs/compare" --device cuda,wgpu products batches
