#!/usr/bin/env bash
# run_example.sh SCCL EXAMPLE OUTPUT: runs EXAMPLE on four ranks, and expects it to print OUTPUT.
set -euo pipefail
output=$("$1" run --ranks 4 -- "$2")
diff <(echo "${*:3}") <(echo "$output")
