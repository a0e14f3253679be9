#!/bin/sh
# Each commit holds index.lock while it waits in its editor.
set -e
for job in 1 2 3 4 5 6; do
  [ ! -e "out/$job" ] || continue
  echo "$job" >file
  GIT_EDITOR='sleep 0.3; :' git commit -q -a -e -m "$job" --allow-empty
  touch "out/$job"
done
