#!/usr/bin/env bash
# Runs go in cluster/, with these arguments. Without one that is new enough on the PATH, it first
# installs one in the user's cache, from conda-forge.
set -euo pipefail

readonly oldest=1.26
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lwckv

fail() {
	echo "go.sh: $1. Put Go $oldest or later on the PATH." >&2
	exit 1
}

is_new_enough() {
	local version
	version=$(go env GOVERSION 2>/dev/null) && printf '%s\n' "$oldest" "${version#go}" | sort -CV
}

if ! is_new_enough; then
	export PATH=$cache/go/bin:$PATH CC=${CC:-cc} CGO_ENABLED=1
	"$(dirname "$0")/peers.sh" go || fail "cannot install Go"
	is_new_enough || fail "the one in $cache/go is too old"
fi
cd "$(dirname "$0")/../cluster"
exec go "$@"
