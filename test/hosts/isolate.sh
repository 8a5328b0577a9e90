#!/usr/bin/env bash
# Runs a command with an emptied environment, in its own network, PID and mount namespaces. Its files are on a tmpfs,
# so every process, link, mount and file ends with it, even after SIGKILL.
set -euo pipefail

# The caller's node and tmux are the ones under test.
path=$(dirname "$(node -p process.execPath)"):$(dirname "$(command -v tmux)"):/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin
# sshd gets accounts of its own, so that a login reads nothing in root's real home directory.
exec env -i PATH="$path" HOME=/nonexistent LANG=C.UTF-8 NO_COLOR=1 TEST_PARENT_DIRECTORY=/run/tests TMPDIR=/run/tests \
  unshare --net --pid --mount-proc --fork --kill-child sh -ec '
    mount -t tmpfs -o mode=755 none /run
    mount -t tmpfs none /var/log
    mkdir /run/sshd /run/tests /run/empty
    printf "%s\n" "root:*:0:0::/run/empty:/bin/sh" "sshd:*:100:65534::/run/sshd:/bin/false" > /run/passwd
    mount --bind /run/passwd /etc/passwd
    ip link set lo up
    "$@"' sh "$@"
