#!/bin/bash
# Usage: apidiff.sh [--record]
#
# Fails if a public package of the module in the current directory has changed
# in a way that could break its importers. With --record, it makes that module's
# API the new baseline instead.
#
# The baseline in scripts/api is the API of commit 49cfa32. It is checked in so
# that the comparison needs no git history. The pinned apidiff both writes and
# reads those files, so their format does not depend on the version of Go.
set -euo pipefail
version=v0.0.0-20261211212107-2c960c75c82f
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/ckpt/apidiff-$version
apidiff=$prefix/bin/apidiff
baseline=$(dirname "$0")/api

if [[ ! -x $apidiff ]]; then
	echo "Installing apidiff $version in $prefix" >&2
	GOBIN=$prefix/bin go install "golang.org/x/exp/cmd/apidiff@$version"
fi

if [[ ${1-} == --record ]]; then
	mkdir -p "$baseline"
	rm -f "$baseline"/*.export
	importable='{{if and (ne .Name "main") (or .GoFiles .CgoFiles)}}{{.ImportPath}}{{end}}'
	for package in $(go list -f "$importable" ./... | grep -v /internal/); do
		GOFLAGS=-trimpath "$apidiff" -w "$baseline/${package##*/}.export" "$package"
	done
	exit
fi

status=0
for file in "$baseline"/*.export; do
	read -r package <"$file" # the first line is the import path
	changes=$("$apidiff" -incompatible "$file" "$package")
	case $package in
	*/aggregate | */shared)
		# The Begin methods take internal types, so no importer can call them.
		changes=$(sed -E '/^- \(?\*?(NodeFiles|OneFile)\)?\.Begin: /d' <<<"$changes")
		;;
	esac
	if [[ $changes ]]; then
		printf 'Incompatible changes in %s:\n%s\n' "$package" "$changes" >&2
		status=1
	fi
done
exit $status
