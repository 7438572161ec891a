# Which slow tiers run. `.ci/run` sources this, in the repository's root.
#
# A tier is skipped only if the files that it covers are exactly as they were when it last passed. `.ci/passed`
# records that, so commit it after a run. ORTHANT_CI_ALL=1 runs every tier.

library="crates/core crates/cpu crates/orthant"
declare -A covers=(
  [foreign]="$library crates/cuda crates/wgpu shaders"
  [emulators]="$library crates/conformance"
  [browser]="$library crates/wgpu shaders crates/conformance xtask"
  [packages]="$library crates/cuda crates/wgpu shaders xtask"
)
every_tier_covers="Cargo.toml Cargo.lock .cargo .ci/run .ci/tiers.sh"
declare -A fingerprints

# A hash of those paths in the working tree, committed or not. It fails where git can't list them.
fingerprint() (
  scratch=$(mktemp -d) || exit
  trap 'rm -rf "$scratch"' EXIT
  export GIT_INDEX_FILE=$scratch/index
  git add -- "$@" && git write-tree
)

# Whether a tier must run. It says so if not.
is_due() {
  fingerprints[$1]=$(fingerprint ${covers[$1]} $every_tier_covers) || return 0
  if [ "${ORTHANT_CI_ALL:-}" != 1 ] && grep -qsxF "$1 ${fingerprints[$1]}" .ci/passed; then
    printf '\n== Skipping the %s tier: nothing that it covers has changed since it passed. ORTHANT_CI_ALL=1 runs it.\n' "$1"
    return 1
  fi
}

# Records that a tier passed, on the files as `is_due` saw them.
passed() {
  [ -n "${fingerprints[$1]}" ] || return 0
  local others
  others=$(grep -sv "^$1 " .ci/passed || true)
  printf '%s\n' "$others" "$1 ${fingerprints[$1]}" | grep . | LC_ALL=C sort >.ci/passed
}
