# What command-line agents print when a call fails. Each pattern is a regular expression for one line, in any case.
# The first entry that matches a line gives its cause. The configuration's `agent_messages` come before these.
version: 1
messages:
  - {cause: item, pattern: 'prompt is too long'}

  - {cause: disk-full, pattern: 'no space left on device|disk quota exceeded|\bENOSPC\b'}

  - {cause: credit, pattern: 'credit balance is too low|spend limit reached|quota exceeded\. check your plan'}

  - {cause: login, pattern: 'not logged in|please run /login|oauth token (has )?(expired|revoked)'}
  - {cause: login, pattern: 'access token could not be refreshed|manual authorization is required'}

  - {cause: overloaded, pattern: '529 overloaded|overloaded_error|request rejected \(429\)|temporarily limiting requests'}
  - {cause: overloaded, pattern: 'model is at capacity|experiencing high demand|no capacity available for model'}
  - {cause: overloaded, pattern: 'too many requests|rate.limit(_error| exceeded| reached)'}

  - {cause: usage-limit, pattern: 'hit your session limit|(session|5-hour) limit reached', resets_within: 6h}
  - {cause: usage-limit, pattern: 'hit your [\w .-]{0,30}limit|(usage|weekly|opus) limit reached|out of extra usage'}
  - {cause: usage-limit, pattern: '(weekly|opus) limit\W+resets|exhausted your (capacity|daily quota)'}
  # Healthy calls print this event too, with another status.
  - {cause: usage-limit, pattern: '"rate_limit_info".*"status"\s*:\s*"rejected"'}

  - {cause: missing-program, pattern: 'command not found|failed to run command|^\S+: \d+: .*: not found$'}
  - {cause: missing-program, pattern: '^(/usr/bin/)?env: .*no such file or directory'}

  # An agent may use these words about its work too.
  - {cause: usage-limit, pattern: '(usage|hour|weekly|session)[ _-]limit', smoke_test_only: true}
  - {cause: overloaded, pattern: 'rate[ _-]limit(s|ed|ing)?\b|too[_-]many[_-]requests', smoke_test_only: true}
  - {cause: credit, pattern: 'credit[ _-]balance', smoke_test_only: true}
