#!/usr/bin/env bash
# Usage: core_test.sh PYTHON [UNITTEST_ARG...]
# Lays the package out as the wheel does, and runs its tests.
set -euo pipefail

package=$TEST_TMPDIR/sccl
install -D -t "$package" python/sccl/*.py* python/core/_core.abi3.so
install -D -t "$package/lib" sccl/libsccl.so.0
PATH=$PWD/cli:$PATH PYTHONPATH=$TEST_TMPDIR exec "$1" -X dev python/core/core_test.py "${@:2}"
