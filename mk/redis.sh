#!/usr/bin/env bash
# Fetches into the user's cache what the tests of the Redis protocol run: Redis's own test suite,
# from Debian's source package, and redis-py and Django, from PyPI.
set -euo pipefail

readonly packages=(redis==8.1.0 django==5.2.7)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lwckv
dir=$cache/redis

fail() {
	echo "redis.sh: $1" >&2
	exit 1
}

# shellcheck source=mk/sources.sh
source "$(dirname "$0")/sources.sh"

mkdir -p "$cache"
exec 9>"$cache/redis.lock"
flock 9
[[ $(cat "$dir/.installed" 2>/dev/null) != "${packages[*]}" ]] || exit 0
echo "Installing Redis's tests and clients in $dir"
rm -rf "$dir"
download_source "$dir/apt" bookworm redis
tar -xf "$dir"/apt/redis_*.orig.tar.* -C "$dir" --no-same-owner --strip-components=1 --wildcards '*/tests'
rm -rf "$dir/apt"
/usr/bin/python3 -m pip install --quiet --root-user-action=ignore --target "$dir/python" "${packages[@]}"
echo "${packages[*]}" >"$dir/.installed"
