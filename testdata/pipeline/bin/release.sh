#!/usr/bin/env bash
# release.sh TOPIC done|failed|requeue [REASON]
# shellcheck source-path=SCRIPTDIR source=common.sh
. "${0%"${0##*/}"}common.sh"
run=${1%/topics/*} stem=$(basename "$1" .md)
aside="${1%.md}.release-tmp.$$.md"
mv "$1" "$aside"
stumble
case $2 in
  requeue) to="pending/${stem}__retry-$(date +%s)-simulated" steps=(dec:in_progress inc:pending) ;;
  *) to="$2/$stem" steps=("inc:$2" dec:in_progress) ;;
esac
mkdir -p "$run/topics/${to%/*}"
mv "$aside" "$run/topics/$to.md"
for each in "${steps[@]}"; do step "${each%:*}" "$run" "topics_${each#*:}"; done
log "$run" "$stem.md" "$2" "${3:-}"
