# shellcheck shell=bash
# Sourced by install.sh and uninstall.sh, which set `goal` and take PREFIX [DESTDIR].
# shellcheck disable=SC2034,SC2154

fail() {
	echo "make $goal: $1" >&2
	exit 1
}

# pkg-config's output and systemd's units cannot carry every character.
[[ $1 =~ ^/[[:alnum:]/._+@=-]*$ ]] ||
	fail "PREFIX must be an absolute path of letters, digits and /._+@=-, not '$1'"
prefix=$(realpath -ms "$1")
prefix=${prefix%/}
destdir=${2:-}
root=$destdir$prefix
etc=$prefix/etc
[[ $prefix != /usr ]] || etc=/etc
# Where Debian's Python looks for packages, under /usr and under /usr/local.
site=lib/python3/dist-packages
[[ $prefix == /usr ]] || site=lib/$(basename "$(realpath /usr/bin/python3)")/dist-packages
