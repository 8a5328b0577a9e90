#!/usr/bin/env bash
# Installs what the real-CLI tests need, and does nothing when it is all there.
set -euo pipefail
cd "$(dirname "$0")/../.."
PATH=$PATH:/usr/sbin:/sbin

missing=()
for pair in ip:iproute2 bwrap:bubblewrap sshd:openssh-server rg:ripgrep tmux:tmux; do
  command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
done
if ((${#missing[@]})); then
  echo "Installing Debian packages: ${missing[*]}" >&2
  sudo=()
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

if ! cmp -s test/clis/package-lock.json test/clis/node_modules/.installed-lock; then
  echo "Installing the agent CLIs in test/clis/node_modules" >&2
  (cd test/clis && npm ci --prefer-offline --no-audit --no-fund --loglevel=error)
  cp test/clis/package-lock.json test/clis/node_modules/.installed-lock
fi
