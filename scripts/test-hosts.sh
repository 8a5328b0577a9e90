#!/usr/bin/env bash
# Tests tmuxq on two hosts that share a root over sshfs. Linux only, as root.
# Usage: scripts/test-hosts.sh [vitest arguments]
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin

((EUID == 0)) || { echo 'test:hosts creates namespaces and mounts, and must run as root.' >&2 && exit 2; }
bash scripts/setup.sh git ip sshd sshfs
exec bash test/hosts/isolate.sh node_modules/.bin/vitest run --config test/hosts/vitest.config.ts "$@"
