# shellcheck shell=bash
# Completion for lwckv's programs. The build puts the tables in front. Their keys are a program and
# its commands, and for the values also a flag that takes one.
declare -gA _lwckv_commands _lwckv_flags _lwckv_values

_lwckv() {
	local path=${1##*/} typed=$2 flag='' word words
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		if [[ -n $flag ]]; then
			# Bash splits --flag=value into three words.
			[[ $word == = ]] || flag=
		elif [[ -n ${_lwckv_values["$path $word"]+set} ]]; then
			flag=$word
		elif [[ -n ${_lwckv_flags["$path $word"]+set} ]]; then
			path+=" $word"
		fi
	done
	if [[ -n $flag ]]; then
		words=${_lwckv_values["$path $flag"]}
	elif [[ $typed == -* ]]; then
		words=${_lwckv_flags["$path"]}
	else
		words=${_lwckv_commands["$path"]}
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$typed")
}

complete -o default -F _lwckv lwckv lwckv-rpc lwckv_tgt lwckv_bench
