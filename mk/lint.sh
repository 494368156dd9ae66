#!/usr/bin/env bash
# lint.sh check    runs the linters and the type checker
# lint.sh format   rewrites the source in the project's format
set -euo pipefail
cd "$(dirname "$0")/.."

# Debian 12 has no ruff, so the Python tools come from PyPI.
readonly python_tools=(ruff==0.14.0 mypy==1.18.2 types-tqdm==4.67.0.20250809)
venv=${XDG_CACHE_HOME:-$HOME/.cache}/lwckv/lint-$(echo "${python_tools[*]}" | sha256sum | cut -c1-8)
if [[ ! -f $venv/.installed ]]; then
	/usr/bin/python3 -m venv --clear "$venv"
	"$venv/bin/pip" install -q "${python_tools[@]}"
	touch "$venv/.installed"
fi

mapfile -t c_files < <(find app include lib test -name '*.[ch]')
mapfile -t shell_files < <(find .ci/run mk pkg scripts test -name '*.sh' -o -name '*.bash' -o -name run)
python_files=(pkg python scripts scripts/lwckv test)
go_folders=(cluster scripts/compare/puts)
gofmt=$(mk/go.sh env GOROOT)/bin/gofmt

if [[ $1 == format ]]; then
	clang-format -i "${c_files[@]}"
	"$venv/bin/ruff" format -q "${python_files[@]}"
	"$gofmt" -w "${go_folders[@]}"
	exit
fi

echo "Checking the format, the scripts and the types"
clang-format --dry-run -Werror "${c_files[@]}"
shellcheck --external-sources "${shell_files[@]}"
"$venv/bin/ruff" format -q --diff "${python_files[@]}"
"$venv/bin/ruff" check -q "${python_files[@]}"
"$venv/bin/mypy" --strict pkg/*.py scripts/*.py python/lwckv
"$venv/bin/mypy" --strict scripts/compare
"$gofmt" -d "${go_folders[@]}"
mk/go.sh vet .
mk/go.sh run honnef.co/go/tools/cmd/staticcheck@v0.8.2 .

echo "Running clang-tidy"
unbuilt=app/fio/engine.c
[[ ! -f ${FIO_DIR:-}/config-host.h ]] || unbuilt=
read -ra flags < <(make --no-print-directory -f mk/build.mk flags)
# The analyzer's default of 225,000 steps for a function would take a fifth of CI's time.
flags+=(-Xclang -analyzer-config -Xclang max-nodes=40000)
printf '%s\n' "${c_files[@]}" | grep '\.c$' | grep -vx "$unbuilt" |
	xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- "${flags[@]}" 2>&1 |
	{ grep -v ' generated\.$' || true; }
