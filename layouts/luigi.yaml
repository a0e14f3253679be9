version: 1
name: luigi
description: Luigi's temporary outputs
# Limit: a task that has closed a temporary file, and renames it over a day later, loses it.

journal_outside: true

# Each try has a new random name, so no task takes one up again. Its number has 9 or 10 digits.
drafts:
  - path: &temporary "**/{*,.*}-luigi-tmp-[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]{,[0-9]}"
    type: file
    outermost: true
    owner: {has_it_open: true}
    long_lived: true
    severity: warn
    repair_after: 1d
    repair: delete
  # A live task need not keep anything in its folder open, and would pass the rest of it off as whole.
  - path: *temporary
    type: folder
    outermost: true
    owner: {has_it_open: true}
    long_lived: true
    clock: newest-inside
    severity: warn
    advice: if the task that writes this output no longer runs, remove it
    command: rm -r {path}
