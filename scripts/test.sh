#!/usr/bin/env bash
# Installs what is missing, then runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install.sh
OMP_NUM_THREADS=1 exec .venv/bin/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal "$@"
