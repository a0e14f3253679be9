name: health
description: Diagnose the on-disk state of a file-based pipeline, and show the findings as annotations
inputs:
  run:
    description: A run's folder or name. By default, the only run of the project
  args:
    description: More flags, split at white space, such as `--require finished,no-failures`
  version:
    description: A release's tag. By default the action's own ref; if that is no tag, health is built from its source
  fail:
    description: Whether an exit code other than 0 fails the step
    default: "true"
outputs:
  exit-code:
    description: The exit code of health, such as 12 when the counters do not add up
    value: ${{ steps.health.outputs.exit-code }}
runs:
  using: composite
  steps:
    - shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/install-for-action"
      env:
        REPOSITORY: ${{ github.action_repository }}
        VERSION: ${{ inputs.version || github.action_ref }}
    - id: health
      shell: bash
      run: |
        set -f
        code=0
        health check --format github $ARGS -- ${RUN:+"$RUN"} || code=$?
        echo "exit-code=$code" >>"$GITHUB_OUTPUT"
        [ "$FAIL" != true ] || exit "$code"
      env:
        RUN: ${{ inputs.run }}
        ARGS: ${{ inputs.args }}
        FAIL: ${{ inputs.fail }}
