#!/usr/bin/env bash
# claim.sh RUN: prints the path of the topic that it has taken.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "${0%"${0##*/}"}common.sh"
hold "$1/topics/.claim.lock.d"
for first in "$1"/topics/pending/T*.md; do break; done
[ -e "$first" ] || exit 1
mkdir -p "$1/topics/in-progress"
mv "$first" "$1/topics/in-progress/${first##*/}"
step dec "$1" topics_pending
step inc "$1" topics_in_progress
printf '%s/%s\n' "$(cd "$1/topics/in-progress" && pwd)" "${first##*/}"
