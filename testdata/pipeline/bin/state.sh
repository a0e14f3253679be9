#!/usr/bin/env bash
# state.sh inc|dec RUN .counters.NAME
# shellcheck source-path=SCRIPTDIR source=common.sh
. "${0%"${0##*/}"}common.sh"
draft=$(mktemp "$2/.state.$1.XXXXXX")
hold "$2/state.json.lock.d"
awk -v key="\"${3##*.}\":" -v sign="$1" '
  $1 == key { sub(/-?[0-9]+/, $2 + (sign == "inc" ? 1 : -1)) }
  { print }' "$2/state.json" >"$draft"
count_step
mv "$draft" "$2/state.json"
