#!/usr/bin/env bash
# rehearse.sh [FLAG…]: rehearses the layout on this pipeline. LAYOUT names another layout file.
# shellcheck disable=SC2016 # The rehearsal's own shell expands the commands.
EXAMPLE=$(cd "$(dirname "$0")" && pwd)
export EXAMPLE

exec health layouts rehearse "${LAYOUT:-$EXAMPLE/layout.yaml}" "$@" \
  --setup 'mkdir inbox; for n in $(seq 12); do echo "{\"seconds\": 0.3}" >inbox/$n.json; done
           echo "{\"total\": 12, \"left\": 12, \"done\": 0}" >progress.json' \
  --work 'python3 "$EXAMPLE/pool.py" .' \
  --verify 'test "$(ls out | wc -l)" = 12'
