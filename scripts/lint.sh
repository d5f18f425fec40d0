#!/bin/bash
# Usage: lint.sh [ARG]...
#
# Runs the pinned golangci-lint, which it first installs in ~/.cache/ckpt:
# from conda-forge if micromamba is at hand, and otherwise from source.
set -euo pipefail
version=2.12.2
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/ckpt/golangci-lint-$version

if [[ ! -x $prefix/bin/golangci-lint ]]; then
	echo "Installing golangci-lint $version in $prefix" >&2
	if command -v micromamba >/dev/null; then
		micromamba create -q -y -p "$prefix" -c conda-forge --no-deps "golangci-lint=$version" >&2
	else
		GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	fi
fi
# Cached findings name their files, so two checkouts must not share them.
export GOLANGCI_LINT_CACHE=$PWD/bin/.lint-cache
exec "$prefix/bin/golangci-lint" run "$@"
