#!/usr/bin/env bash
# rehearse.sh [FLAG…]: rehearses the layout on this pipeline. LAYOUT names another layout file.
# shellcheck disable=SC2016 # The rehearsal's own shell expands the commands.
EXAMPLE=$(cd "$(dirname "$0")" && pwd)
export EXAMPLE

exec health layouts rehearse "${LAYOUT:-$EXAMPLE/layout.yaml}" "$@" \
  --setup 'mkdir jobs; for n in $(seq 6); do echo "{\"status\": \"queued\", \"seconds\": 0.3}" >jobs/$n.json; done' \
  --work 'node "$EXAMPLE/worker.mjs" .' \
  --verify 'test "$(grep -l done jobs/*.json | wc -l)" = 6'
