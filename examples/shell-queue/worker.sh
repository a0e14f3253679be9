#!/usr/bin/env bash
# worker.sh QUEUE: runs each job of QUEUE/todo as a shell script, and keeps its output.
set -eu
queue=$1
mkdir -p "$queue/doing" "$queue/done" "$queue/out"

count_one_finished() {
  until mkdir "$queue/counts.lock" 2>/dev/null; do sleep 0.1; done
  echo $$ >"$queue/counts.lock/pid"
  awk -F '[^0-9]+' '{ printf "{\"total\": %d, \"left\": %d, \"finished\": %d}\n", $2, $3 - 1, $4 + 1 }' \
    "$queue/counts.json" >"$queue/counts.json.new"
  mv "$queue/counts.json.new" "$queue/counts.json"
  rm -r "$queue/counts.lock"
}

for job in "$queue"/todo/*.job; do
  name=$(basename "$job" .job)
  mv "$job" "$queue/doing/" 2>/dev/null || continue
  sh <"$queue/doing/$name.job" >"$queue/out/$name.txt"
  mv "$queue/doing/$name.job" "$queue/done/"
  count_one_finished
done
