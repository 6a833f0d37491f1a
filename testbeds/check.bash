#!/bin/bash
# Sourced by the scripts that test fabrics, in the module's root.

status=0

# check NAME COMMAND... shows the output only if the command fails, or if expect
# is set and does not occur in it. It then sets status. The report names bed, and
# the command's time depends on mode.
# shellcheck disable=SC2034,SC2154 # those variables are the caller's
check() {
	local name=$1 start=$SECONDS limit=900 output
	shift
	[[ $mode == all ]] || limit=120
	if output=$(testbeds/bounded $limit "$@" 2>&1) && [[ $output == *"${expect-}"* ]]; then
		printf 'ok   %4ds %s\n' $((SECONDS - start)) "$bed: $name"
	else
		printf '%s\nFAIL %4ds %s\n' "$output" $((SECONDS - start)) "$bed: $name"
		status=1
	fi
}
