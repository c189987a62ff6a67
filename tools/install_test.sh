#!/usr/bin/env bash
# Installs SCCL as a user would, and uses what was installed with no help from Bazel.
set -euo pipefail

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

program=$PWD/tools/install_test.c
! tools/install.sh 2>/dev/null || fail "installed without a prefix"
BUILD_WORKING_DIRECTORY=$TEST_TMPDIR tools/install.sh "a prefix"
BUILD_WORKING_DIRECTORY=$TEST_TMPDIR tools/install.sh "a prefix" # Over an earlier one.
cd "$TEST_TMPDIR/a prefix"

exports() { nm --defined-only "$@" | awk 'NF == 3 { print $3 }' | sort; }
shared=$(exports --dynamic lib/libsccl.so)
static=$(exports --extern-only lib/libsccl.a)
grep -qx scclAllReduce <<<"$shared" || fail "libsccl.so lacks scclAllReduce"
! grep -v '^sccl' <<<"$shared" || fail "libsccl.so exports the names above"
diff <(echo "$shared") <(echo "$static") || fail "the two libraries export different names"
[[ $(readelf -d lib/libsccl.so) == *'soname: [libsccl.so.0]'* ]] || fail "wrong soname"
! grep -rlaE '/execroot/|/_bazel_' . || fail "the files above hold a path of the build"
! grep -rE '@[A-Z_]+@' lib/cmake lib/pkgconfig || fail "the lines above were not filled in"
for link in lib/sccl/compat/lib{n,r}ccl.so; do [[ -f $link ]] || fail "$link is missing"; done
read -ra needs < <(sed -n 's/^Libs.private://p' lib/pkgconfig/sccl.pc)

cflags=(-std=c11 -Wall -Wextra -Wpedantic -Werror -Iinclude)
"$CC" "${cflags[@]}" "$program" -Llib -lsccl -Wl,--allow-shlib-undefined -o with_shared
"$CC" "${cflags[@]}" "$program" lib/libsccl.a "${needs[@]}" -Wl,--allow-shlib-undefined -o with_static
"$CC" -std=c++20 -Wall -Wextra -Werror -Iinclude -fsyntax-only -xc++ - <<<'#include <sccl.hpp>'

LD_LIBRARY_PATH=lib bin/sccl run --ranks 2 -- ./with_shared 2
bin/sccl run --ranks 3 -- ./with_static 3
