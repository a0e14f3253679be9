# shellcheck shell=bash
# A simulator of the pipeline's moves, for tests. It needs only bash and awk.
#
# SIM_SEED    seeds the pauses between the steps of a move, which widen every race
# SIM_THINK   the agent's working time, in seconds
# SIM_OWE     the time between the agent's release and its own counter step
# SIM_AGENT   "fails" sends the launcher into its back-off
set -eu
bin=$(dirname "${BASH_SOURCE[0]}")
RANDOM=$(( ${SIM_SEED:-0} + $(printf '%s' "${0##*/} ${1##*/} ${3:-}" | cksum | cut -d' ' -f1) % 30000 ))

stumble() { sleep "0.0$((RANDOM % 3))$((RANDOM % 10))"; }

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
  printf '{"ts":"%s","topic":"%s","outcome":"%s","reason":"simulated"}\n' \
    "$(date -u +%Y-%m-%dT%H:%M:%SZ)" "$2" "$3" >>"$1/run.log"
}
