# shellcheck shell=bash
# A simulator of the pipeline's moves, for tests. It needs only bash and awk.
#
# SIM_SEED    seeds the pauses between the steps of a move, which widen every race
# SIM_THINK   the agent's working time, in seconds
# SIM_OWE     the time between the agent's release and its own counter step
# SIM_AGENT   "fails" sends the launcher into its back-off
# SIM_LIMIT   while this file exists, each topic fails at once with transient-error
# SIM_POISON  the id of a topic whose agent kills its launcher, and dies
# SIM_STEPS   a file that counts the steps of all workers. From step SIM_STOP_AT on, each stops at its next
set -eu
bin=${BASH_SOURCE[0]%common.sh}
bin=${bin:-./}
bin=${bin%/}
sum=$(cksum <<<"${0##*/} ${1##*/} ${3:-}")
RANDOM=$(( ${SIM_SEED:-0} + ${sum%% *} % 30000 ))

count_step() {
  [ -n "${SIM_STEPS:-}" ] || return 0
  printf . >>"$SIM_STEPS"
  (( $(wc -c <"$SIM_STEPS") < SIM_STOP_AT )) || kill -STOP 0
}

stumble() { count_step; sleep "0.0$((RANDOM % 3))$((RANDOM % 10))"; }

step() { stumble; bash "$bin/state.sh" "$1" "$2" ".counters.$3"; }

hold() {
  lock=$1
  local tries=600
  until mkdir "$lock" 2>/dev/null; do
    (( --tries )) || exit 3
    sleep 0.05
  done
  trap 'rmdir "$lock"' EXIT
}

log() {
  printf '{"ts":"%s","topic":"%s","outcome":"%s","reason":"%s"}\n' \
    "$(date -u +%Y-%m-%dT%H:%M:%SZ)" "$2" "$3" "${4:-simulated}" >>"$1/run.log"
}
