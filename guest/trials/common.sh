# shellcheck shell=bash
# What the trials share. A failed test ends the first process, and with it the guest.

fail() {
  echo "FAILED: $*"
  exit 1
}

# new_run FOLDER PENDING CLAIMED: a sound run, all of whose files are old.
new_run() {
  local run=$1 number stage total=$(($2 + $3))
  rm -rf "$run"
  cp -r /healthy "$run"
  rm -r "$run"/{topics,findings,validation/findings,run.log}
  mkdir -p "$run"/{topics/{pending,in-progress,done,failed},findings,validation/findings}
  for ((number = 1; number <= total; number++)); do
    ((number <= $3)) && stage=in-progress || stage=pending
    printf -v name 'T%03d__p1__a.md' "$number"
    : >"$run/topics/$stage/$name"
  done
  touch -d '2020-01-01 00:00' "$run"/topics/*/*
  jq ".counters |= map_values(0) + {topics_total: $total, topics_pending: $2, topics_in_progress: $3}" /healthy/state.json >"$run/state.json"
  echo "{\"topic_count\": $total}" >"$run/state/manifest.json"
}

# miscount RUN: before any worker starts.
miscount() {
  sed -i 's/"topics_done": 0/"topics_done": 5/' "$1/state.json"
}

count() {
  find "$1" -name '*.md' | wc -l
}

# each_item_once RUN TOTAL
each_item_once() {
  local ids
  ids=$(find "$1/topics" -name '*.md' | sed 's|.*/||' | cut -c1-4 | sort)
  [ "$ids" = "$(seq -w 1 999 | head -n "$2" | sed 's/^/T/')" ] || fail "an item is lost or doubled: $ids"
}

# counters_are RUN PENDING DONE
counters_are() {
  local recorded counted
  recorded=$(jq -c '.counters | [.topics_pending, .topics_in_progress, .topics_done, .findings_passed]' "$1/state.json")
  counted="[$(count "$1/topics/pending"),$(count "$1/topics/in-progress"),$(count "$1/topics/done"),$3]"
  [[ $recorded == "[$2,0,$3,$3]" && $counted == "$recorded" ]] || fail "the counters are $recorded, and the files $counted"
}

# start_workers RUN COUNT: leaves their pids in $workers.
start_workers() {
  local number
  workers=()
  for ((number = 0; number < $2; number++)); do
    bash /pipeline/bin/launch-terminal.sh "$1" &
    workers+=($!)
  done
}

workers_live() {
  local pid
  for pid in "${workers[@]}"; do
    [ ! -d "/proc/$pid" ] || return 0
  done
  return 1
}

# no_alarm WHAT REPORTS…: says how the looks ended.
no_alarm() {
  local alarms
  alarms=$(jq -c 'select((.status != "healthy" and .status != "unknown") or any(.repairs[]; .outcome == "applied")) | [(.checks[].findings[] | select(.severity != "info") | .message, .cause), .repairs]' "${@:2}")
  [ -z "$alarms" ] || fail "$1: $alarms"
  jq -rs --arg what "$1" '"\($what): \(length) looks, no alarm and no repair; \(map(select(.status == "unknown")) | length) unknown"' "${@:2}"
}
