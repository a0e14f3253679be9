version: 1
name: git
description: The locks and half-written packs in a git folder
# Limits: any git that works in the repository or its work trees owns all its locks, except for readers such as cat-file.
# GIT_DIR is seen on Linux, in processes whose environment the doctor may read.

recognise: {all: [HEAD, objects, refs], used: in-sweep, inside: .git}
journal_outside: true

locks:
  # A commit that waits in its editor does not keep its lock open, so only the process shows.
  - path:
      - "*.lock"
      # It is written while packed-refs.lock is held, and blocks as that does.
      - "{.,modules/**}/packed-refs.new"
      - "{refs,logs,reftable,info,objects,modules}/**/*.lock"
      - "worktrees/*/*.lock"
      - "worktrees/*/{refs,logs,reftable,info}/**/*.lock"
    type: file
    # A bare repository may have a work tree, with its Cargo.lock, in worktrees/.
    unless_beside: .git
    owner: &git {has_it_open: true, workers: [git, receive-pack]}
    long_lived: true
    # libgit2 and JGit show no git process.
    repair_after: 10m
    repair: remove
  - path: "{.,modules/**}/gc.pid"
    owner: {pid_in_content: '\A(?<pid>\d+) (?<host>\S+)'}
    long_lived: true
    severity: warn
    repair: remove

drafts:
  - path: "{.,modules/**}/objects/pack/tmp_{pack,idx,rev}_*"
    type: file
    owner: *git
    long_lived: true
    severity: warn
    stale_after: 10m
    repair_after: 1d
    repair: delete

workers:
  - name: git
    role: helper
    script: git
    by_cwd: true
    finds_run_by: .git
    run_variables: [GIT_DIR, GIT_COMMON_DIR, GIT_INDEX_FILE, GIT_OBJECT_DIRECTORY]
    # Editors and pagers keep these running for days, and they take no lock.
    unless_command: >-
      ^\S+(?: -[cC] \S+| --(?:git-dir|work-tree) \S+| --(?:[\w-]+=\S*|no-[\w-]+|bare|paginate|literal-pathspecs)| -[pP])*
      (?:cat-file|check-attr|check-ignore|log|show|blame|fsmonitor--daemon|credential-cache--daemon)(?: |$)
  - {name: receive-pack, role: helper, script: git-receive-pack, by_cwd: true}
