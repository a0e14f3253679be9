#!/usr/bin/env bash
# agent.sh PROMPT: works on the topic in the prompt. A "flaky" topic needs a second try.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "${0%"${0##*/}"}common.sh"
[ "${SIM_AGENT:-}" != fails ] || exit 1
topic=${1#*_BEGIN>>}
topic=${topic%<<*}
run=${topic%/topics/*} id=$(basename "${topic%__p[0-9]__*}")
[ "$id" != "${SIM_POISON:-}" ] || kill -9 "$PPID" $$
[ "$id" != "${SIM_HANG:-}" ] || sleep 600
[ -e "${SIM_LIMIT:-}" ] || sleep "${SIM_THINK:-0.2}"
[ ! -e "${SIM_SILENT:-}" ] || exit 0
if [ -e "${SIM_LIMIT:-}" ]; then
  cat "$SIM_LIMIT"
  bash "$bin/release.sh" "$topic" failed transient-error
  exit
fi
if [[ $topic == *flaky.md ]]; then
  bash "$bin/release.sh" "$topic" requeue
  exit
fi
printf '# %s\n' "$id" >"$run/findings/$id.md"
stumble
printf '{"topic_id": "%s", "verdict": "PASS"}\n' "$id" >"$run/validation/findings/$id.json"
bash "$bin/release.sh" "$topic" "done"
sleep "${SIM_OWE:-0.05}"
step inc "$run" findings_passed
