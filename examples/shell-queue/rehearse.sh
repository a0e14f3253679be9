#!/usr/bin/env bash
# rehearse.sh [FLAG…]: rehearses the layout on this pipeline. LAYOUT names another layout file.
# shellcheck disable=SC2016 # The rehearsal's own shell expands the commands.
EXAMPLE=$(cd "$(dirname "$0")" && pwd)
export EXAMPLE

exec health layouts rehearse "${LAYOUT:-$EXAMPLE/layout.yaml}" "$@" \
  --setup 'mkdir todo; for n in 1 2 3 4 5 6; do echo "sleep 0.3; echo ok" >todo/$n.job; done
           echo "{\"total\": 6, \"left\": 6, \"finished\": 0}" >counts.json' \
  --work '"$EXAMPLE/worker.sh" .' \
  --verify 'test "$(cat out/*.txt | grep -c ok)" = 6'
