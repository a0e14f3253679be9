version: 1
name: huggingface
description: Half downloads in a Hugging Face cache

journal_outside: true

# Older clients resume from a recent one. The files in .locks/ stay for good, and mean nothing.
drafts:
  - path:
      - "**/{models,datasets,spaces,kernels}--*/blobs/*.incomplete"
      - "**/.cache/huggingface/download/**/*.incomplete"
    type: file
    owner: {has_it_open: true}
    long_lived: true
    severity: warn
    stale_after: 0s
    repair_after: 1d
    repair: delete
