version: 1
name: maildir
description: A Maildir, whose tmp/ keeps what killed deliveries left
# A link keeps its source's times, so in tmp/ the ctime counts too, unless the pid in the name has ended on this host.
# Limit: outside a sweep, a fix makes a .health, which a mail server may show as a folder.

recognise:
  all: [tmp, new, cur]

# Each .Name/ is a subfolder.
locks:
  - path: "{.,.*}/dovecot-uidlist.lock"
    owner: {pid_in_content: '\A(?<pid>\d+):(?<host>\S+)', has_it_open: true}
    long_lived: true
    repair: remove

drafts:
  - path: "{.,.*}/tmp/*"
    type: file
    owner:
      pid_in_name: '^\d+\.M\d+P(?<pid>\d+)[^.]*\.(?<host>[^,:]+)'
    clock: atime
    stale_after: 36h
    repair: set-aside
