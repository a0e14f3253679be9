# shellcheck shell=bash
# The guest's clock steps both ways beside live workers, of which one is in its back-off.

run=/tmp/run
new_run $run 16 0
SIM_AGENT=fails bash /pipeline/bin/launch-terminal.sh $run &
backing_off=$!
SIM_THINK=3 start_workers $run 3

steps=(2 -2 60 -60 3600 -3600 -2 2 -3600 3600) made=0
while workers_live; do
  date -s "@$(($(date +%s) + steps[made++ % ${#steps[@]}]))" >/dev/null
  health $run --fix --yes --orphan-after 0s --json || true
  health recover $run --yes --json || true
done >/tmp/reports
no_alarm "clock, $made steps" /tmp/reports
[ "$(count $run/topics/in-progress)" = 1 ] || fail "the worker in back-off has lost its topic"

kill -9 $backing_off
health recover $run --yes --quiet
each_item_once $run 16
counters_are $run 1 15
