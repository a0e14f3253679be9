#!/usr/bin/env bash
# launch-terminal.sh RUN: one worker.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "${0%"${0##*/}"}common.sh"
while :; do
  topic=$(bash "$bin/claim.sh" "$1") || exit 0
  until bash "$bin/agent.sh" "analyze <<TOPIC_PATH_BEGIN>>$topic<<TOPIC_PATH_END>>"; do
    sleep 60
  done
done
