#!/bin/sh
# A daemon that does not start while its pid file exists.
set -e
echo $$ >"pid.$$"
ln "pid.$$" daemon.pid
rm "pid.$$"
for job in 1 2 3 4 5 6; do
  sleep 0.3
  touch "out/$job"
done
rm daemon.pid
