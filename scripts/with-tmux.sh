#!/usr/bin/env bash
# Runs a command with another version of tmux, from conda-forge. Usage: scripts/with-tmux.sh VERSION COMMAND…
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/.cache/tmux-$1
[ -x "$prefix/bin/tmux" ] || micromamba create -q -y -p "$prefix" -c conda-forge "tmux=$1"
# Only tmux goes on PATH, not the rest of its environment.
mkdir -p "$prefix/only"
ln -sf "$prefix/bin/tmux" "$prefix/only/tmux"
shift
PATH=$prefix/only:$PATH exec "$@"
