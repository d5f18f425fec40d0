#!/bin/bash
# Usage: lint-python.sh
#
# Runs the pinned ruff and mypy of conda.sh on the Python package, its example and the scripts.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v micromamba >/dev/null; then
	echo "lint-python.sh: leaving out ruff and mypy, which need micromamba" >&2
	exit 0
fi
bin=$(scripts/conda.sh pylint)/bin
"$bin/ruff" check --no-cache --config python/pyproject.toml python examples/python scripts
"$bin/ruff" format --no-cache --config python/pyproject.toml --diff python examples/python scripts
"$bin/mypy" --cache-dir bin/.mypy-cache --config-file python/pyproject.toml python/src/ckpt examples/python scripts
