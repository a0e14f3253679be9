#!/usr/bin/env bash
# adapter.sh RUN enumerate: runs the shell text in SIM_ADAPTER, so that each test brings its own.
eval "${SIM_ADAPTER:-echo '[\"accounts\"]'}"
