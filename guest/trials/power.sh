# shellcheck shell=bash
# Examines what the last power cut has left on ext4, and starts a fix for the next one to stop.

run=/disk/run
mkdir /disk
mount -t ext4 /dev/vda /disk

# Another program gets this pid.
reuse() {
  echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid
  sleep 600 &
  [ $! = "$1" ] || fail "pid $1 is in use"
}

if [ -d $run ]; then
  reuse 3000
  reuse 4000
  jq -e '.counters.topics_total == 30' $run/state.json >/dev/null || fail "the state file is damaged"
  each_item_once $run 30
  lines=$(cat $run/.health/journal/*/changes.jsonl 2>/dev/null || true)
  found="$(grep -c change <<<"$lines" || true) journal lines, $(count $run/topics/in-progress) in progress"
  health recover $run --yes >/tmp/report || fail "$(cat /tmp/report)"
  each_item_once $run 30
  counters_are $run 30 0
  left=$(health $run --json | jq -c '[.checks[].findings[].code | select(test("lock|orphan|draft|interrupted"))]')
  [[ $left == '[]' && -z $(find $run -name '*.lock.d' -not -path '*/.health/*') ]] || fail "after the recovery, $left is left"
  echo "power: after a cut with $found, all was whole, and recover completed the job"
fi

new_run $run 10 20
miscount $run
# A worker that lives until the cut holds one topic, and has begun to release another.
echo 2999 >/proc/sys/kernel/ns_last_pid
(cd $run && exec sleep 600) &
health workers register --id old --pid 3000 --interval 1s --run $run --task T001__p1__a.md >/dev/null
mv $run/topics/in-progress/T002__p1__a{,.release-tmp.3000}.md
mkdir $run/topics/.claim.lock.d
touch -d '2020-01-01 00:00' $run/topics/.claim.lock.d $run/.state.inc.abcdef
sync
sleep 0.2

echo 3999 >/proc/sys/kernel/ns_last_pid
echo FIXING >/dev/console
strace -D -qq -s 0 -o /dev/console -e 'trace=/^(rename|mkdir|unlink|fsync|fdatasync|write$)' health $run --fix --yes --quiet || true
