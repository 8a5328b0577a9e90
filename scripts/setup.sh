#!/usr/bin/env bash
# Prepares a fresh clone: installs tmux and the dependencies, and builds. Skips each step that is up to date.
# Its arguments name further programs to install.
set -euo pipefail
cd "$(dirname "$0")/.."

install_package() {
  local sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  echo "$1 is missing, and will now be installed with the system's package manager." >&2
  if command -v brew >/dev/null; then brew install "$1"
  elif command -v apt-get >/dev/null; then $sudo apt-get update -qq && $sudo apt-get install -y -qq "$1"
  elif command -v dnf >/dev/null; then $sudo dnf install -y "$1"
  elif command -v pacman >/dev/null; then $sudo pacman -S --noconfirm "$1"
  elif command -v apk >/dev/null; then $sudo apk add "$1"
  else echo "Found no package manager. Install $1 and run this again." >&2 && exit 2
  fi >&2
}

for program in tmux ps "$@"; do
  case $program in
    ps) package=procps ;; inotifywait) package=inotify-tools ;; ip) package=iproute2 ;; sshd) package=openssh-server ;;
    *) package=$program ;;
  esac
  command -v "$program" >/dev/null || install_package "$package"
done
[ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --ignore-scripts --include=dev >&2
if [ ! -f dist/types/index.d.ts ] || [ -n "$(find src scripts package.json -newer dist/types/index.d.ts)" ]; then
  node scripts/build.ts
fi
