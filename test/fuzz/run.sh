#!/usr/bin/env bash
# Runs each fuzzer for this many seconds: run.sh SECONDS [NAME ...]. Findings land in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../../build/fuzz"

seconds=$1
shift
(($#)) || set -- superblocks manifest segments pm rpc

mkdir -p corpus/rpc
for encoding in utf8 base64 hex; do
	echo '{"name": "a", "limit": 1, "nosync": true, "encoding": "'$encoding'", "key": "abcd", "ops": [
		{"op": "put", "key": "abcd", "value": ""}, {"op": "append", "value": "12=="},
		{"op": "check", "key": "ab==", "version": 1}, {"op": "delete_range", "start": "", "end": "abcd"},
		{"op": "delete", "key": "\u00e9"}]}' >corpus/rpc/$encoding
done

for name in "$@"; do
	program=bin/fuzz_image
	[[ $name != rpc ]] || program=bin/fuzz_rpc
	mkdir -p "corpus/$name"
	if ! LWCKV_FUZZ=$name $program -max_total_time="$seconds" -max_len=400 -len_control=0 -timeout=20 \
		-artifact_prefix="$name-" "corpus/$name" 2>"$name.log"; then
		tail -n 40 "$name.log"
		exit 1
	fi
	echo "$name: $(tail -n 1 "$name.log")"
done
