#!/usr/bin/env bash
# Usage: pack.sh CC STRIP OUTPUT RUN_SCRIPT [FOLDER BINARY]...
# The same inputs give the same archive, byte for byte.
set -euo pipefail

cc=$1 strip=$2 output=$3 run=$4
shift 4
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/sccl-gpu

# A build id covers the names of nvcc's temporary files, which hold a process id.
add() {
  mkdir -p "$root/$1"
  "$strip" --remove-section=.note.gnu.build-id -o "$root/$1/${2##*/}" "$2"
}

while (($# > 0)); do
  add "$1" "$2"
  shift 2
done
# For machines whose own are older than the compiler's.
for library in libstdc++.so.6 libgcc_s.so.1; do add lib "$("$cc" "-print-file-name=$library")"; done
cp "$run" "$root/run"

tar --create --directory="$work" --format=ustar --sort=name --mtime=2000-01-01T00:00Z \
  --owner=0 --group=0 --numeric-owner --mode=u=rwx,go=rx,a-st sccl-gpu | gzip -n >"$output"
