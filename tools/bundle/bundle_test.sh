#!/usr/bin/env bash
# Usage: bundle_test.sh ARCHIVE BINARY...
# Checks the GPU bundle's size and contents, what it needs of a machine, and that it starts.
set -euo pipefail

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

archive=$(readlink -f "$1")
shift
size=$(stat -c %s "$archive")
((size < 50 << 20)) || fail "the archive has $size bytes; the limit is 50 MiB"
stamps=$(tar -tvzf "$archive" --utc | awk '{ print $2, $4, $5 }' | sort -u)
[[ $stamps == "0/0 2000-01-01 00:00" ]] || fail "owners or times vary: $stamps"

tar -xzf "$archive" -C "$TEST_TMPDIR"
mv "$TEST_TMPDIR/sccl-gpu" "$TEST_TMPDIR/moved bundle"
cd "$TEST_TMPDIR/moved bundle"
diff <(find . -type f -perm -u+x -printf '%P\n' | sort) \
  <(printf '%s\n' run lib/libgcc_s.so.1 lib/libstdc++.so.6 "$@" | sort) || fail "unexpected contents"

allowed='^(lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|amdhip64)\.so|ld-linux)'
for binary; do
  needed=$(readelf -d "$binary" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p')
  [[ $needed == *libc.so* ]] || fail "cannot read what $binary needs"
  ! grep -vE "$allowed" <<<"$needed" || fail "$binary needs a library that a machine may lack"
done

[[ $(./run sccl --version) == "sccl "* ]] || fail "the sccl command does not start"
if output=$(CUDA_VISIBLE_DEVICES=-1 HIP_VISIBLE_DEVICES=-1 ./run 2>&1); then
  fail "it succeeded without a GPU: $output"
fi
[[ $output == *"cannot find a GPU"*"no usable GPU"* ]] || fail "without a GPU it says: $output"
