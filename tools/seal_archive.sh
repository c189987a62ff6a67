#!/usr/bin/env bash
# Usage: seal_archive.sh CC OBJCOPY AR EXPORTS OUTPUT LINKER_ARG...
# Links everything into one object whose only global definitions match the wildcard EXPORTS, so
# that a program can hold its own Abseil or hwloc beside ours.
set -euo pipefail

cc=$1 objcopy=$2 ar=$3 exports=$4 output=$5
shift 5
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
object=$work/sccl.o

# Left in their groups, our inline functions could be discarded in favour of the program's.
"$cc" -r -nostdlib -Wl,--force-group-allocation -o "$object" "$@"

# GCC's "unique" symbols can be made local only by way of weak.
nm --defined-only "$object" | awk '$2 == "u" { print $3 }' >"$work/unique"
[[ ! -s $work/unique ]] || "$objcopy" --weaken-symbols="$work/unique" "$object"
"$objcopy" --wildcard --keep-global-symbol="$exports" "$object"
"$ar" rcsD "$output" "$object"
