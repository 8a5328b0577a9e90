#!/usr/bin/env bash
# Tests tmuxq against the real agent CLIs and a scripted model. Linux only.
# Usage: scripts/test-clis.sh [vitest arguments]
set -euo pipefail
cd "$(dirname "$0")/.."

bash scripts/setup.sh
bash test/clis/install.sh
exec bash test/clis/isolate.sh node_modules/.bin/vitest run --config test/clis/vitest.config.ts "$@"
