#!/usr/bin/env bash
# Prints the path of a folder with the source of the latest release, without its tests.
# The source comes from git, and is kept in .tools/. Exits with 3 if git cannot supply it.
set -euo pipefail
cd "$(dirname "$0")/.."

# The latest release. test/compat holds the present source to it.
commit=ed56f133f6a633803ef8bf5f3514a095885bb48a

dir=$PWD/.tools/release-${commit:0:12}

unavailable() {
  echo "The latest release, commit $commit, is not available: $1. Use a full git clone." >&2
  exit 3
}

if [[ ! -d $dir ]]; then
  command -v git >/dev/null || unavailable "git is not installed"
  [[ -e .git ]] || unavailable "this is not a git clone"
  if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    GIT_TERMINAL_PROMPT=0 git fetch --quiet --no-tags origin "$commit" ||
      unavailable "the clone lacks it, as a shallow one does, and it cannot be fetched from origin"
  fi

  # Several tests may be here at once, so the folder appears whole or not at all.
  mkdir -p .tools/
  staging=$(mktemp -d .tools/staging.XXXXXX)
  trap 'rm -rf "$staging"' EXIT
  git archive --prefix="${dir##*/}/" "$commit" -- . ':!*_test.go' ':!test' ':!docs' | tar -x -C "$staging"
  mv "$staging/${dir##*/}" .tools/ 2>/dev/null || [[ -d $dir ]]
fi
echo "$dir"
