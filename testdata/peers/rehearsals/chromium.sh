#!/bin/sh
# Chromium breaks a dead lock of its own host, so the rehearsal counts the doctor's repairs.
set -e
# As root it does not start with its sandbox.
[ "$(id -u)" != 0 ] || set -- --no-sandbox
TMPDIR=$PWD chromium --headless "$@" --disable-gpu --disable-background-networking \
  --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir="$PWD/profile" --dump-dom about:blank | grep html
touch out/1 out/2 out/3 out/4 out/5 out/6
