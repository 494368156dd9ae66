#!/usr/bin/env bash
# Runs each fuzzer for this many seconds: run.sh SECONDS [NAME ...]. Findings land in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../../build/fuzz"

seconds=$1
shift
(($#)) || set -- superblocks manifest segments pm rpc resp

mkdir -p corpus/{rpc,resp}
# shellcheck disable=SC2016 # these are the protocol's
printf '*3\r\n$3\r\nSET\r\n$6\r\n[a-c]*\r\n$2\r\n-1\r\nGET "a\\x41" b\r\n' >corpus/resp/both
for encoding in utf8 base64 hex; do
	echo '{"name": "a", "limit": 1, "nosync": true, "encoding": "'$encoding'", "key": "abcd", "ops": [
		{"op": "put", "key": "abcd", "value": ""}, {"op": "append", "value": "12=="},
		{"op": "check", "key": "ab==", "version": 1}, {"op": "delete_range", "start": "", "end": "abcd"},
		{"op": "delete", "key": "\u00e9"}]}' >corpus/rpc/$encoding
done

for name in "$@"; do
	program=bin/fuzz_image
	[[ $name != r* ]] || program=bin/fuzz_$name
	mkdir -p "corpus/$name"
	if ! LWCKV_FUZZ=$name $program -max_total_time="$seconds" -max_len=400 -len_control=0 -timeout=20 \
		-artifact_prefix="$name-" "corpus/$name" 2>"$name.log"; then
		tail -n 40 "$name.log"
		exit 1
	fi
	echo "$name: $(tail -n 1 "$name.log")"
done
