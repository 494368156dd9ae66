# shellcheck shell=bash
# For scripts to source. They define fail().

debian_mirror() {
	# shellcheck disable=SC2016 # apt expands this
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1
}

# Puts a source package's archives in the folder: download_source FOLDER SUITE PACKAGE[=VERSION]
# apt checks the signatures. It runs on state of its own, so the system's sources stay untouched.
download_source() {
	local state=$1 suite=$2 package=$3 mirror
	mirror=$(debian_mirror)
	[[ -n $mirror ]] || fail "apt knows no Debian mirror: run 'apt-get update' as root"
	mkdir -p "$state"/{lists/partial,cache/archives/partial,parts}
	echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
		>"$state/sources.list"
	local apt=(apt-get -o "Dir::Etc::sourcelist=$state/sources.list"
		-o "Dir::Etc::sourceparts=$state/parts" -o "Dir::State::lists=$state/lists"
		-o "Dir::Cache=$state/cache" -o "APT::Sandbox::User=$(id -un)")
	"${apt[@]}" -qq update || fail "cannot read the source index of Debian $suite"
	(cd "$state" && "${apt[@]}" -qq source --download-only --tar-only "$package") ||
		fail "cannot download the source package $package of Debian $suite"
}
