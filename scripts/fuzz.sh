#!/bin/sh
# Fuzzes, for TIME each, the targets whose package and name match PATTERN. Go takes only one at a time.
# All run even if one fails. A failing input is printed, since CI keeps no files.
set -eu
cd "$(dirname "$0")/.."
time=${1:?usage: $0 TIME [PATTERN]}

targets=$(grep -ro --include='*_test.go' '^func Fuzz[[:alnum:]_]*' ./*/ | sed 's,/[^/]*:func,,' | sort | grep -e "${2:-}") || {
	echo "no fuzz target matches ${2:-}" >&2
	exit 1
}
log=$(mktemp)
trap 'rm -f "$log"' EXIT

fuzz() {
	go test -vet=off -run '^$' -fuzz "^$2\$" -fuzztime "$time" -fuzzminimizetime 100x "$1" </dev/null 2>&1 | tee "$log"
	grep -q '^ok ' "$log"
}

failed=
while read -r package name; do
	echo "== $package $name"
	fuzz "$package" "$name" && continue
	# Now and then Go takes the end of -fuzztime for a failure, with this as its whole message.
	grep -qx ' *context deadline exceeded' "$log" && fuzz "$package" "$name" && continue
	failed="$failed $package:$name"
	sed -n 's/.*Failing input written to //p' "$log" | while read -r input; do cat "$package/$input"; done
done <<END
$targets
END
[ -z "$failed" ] || { echo "failed:$failed" >&2; exit 1; }
