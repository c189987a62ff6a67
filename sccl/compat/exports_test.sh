#!/usr/bin/env bash
# Checks that the drop-ins export NCCL's names and no others. Any arguments are the absolute paths
# of further libraries or programs, whose needs are checked too:
#
#   ./bazelw run //sccl/compat:exports_test -- "$VIRTUAL_ENV"/lib/*/site-packages/torch/lib/*.so
set -euo pipefail
export LC_ALL=C

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

wanted=$(grep -v '^#' sccl/compat/wanted_names.txt | xargs printf 'nccl%s\n')
for user; do
  wanted+=$'\n'$(nm -D --undefined-only "$user" | awk '$2 ~ /^p?nccl/ { print $2 }')
done
wanted=$(sort -u <<<"$wanted" | grep .)

for soname in libnccl.so.2 librccl.so.1; do
  library=sccl/compat/$soname
  exported=$(nm -D --defined-only "$library" | awk '{ print $3 }' | sort)
  [[ $(readelf -d "$library") == *"soname: [$soname]"* ]] || fail "$soname has another soname"
  ! comm -23 <(echo "$wanted") <(echo "$exported") | grep . || fail "$soname lacks the names above"
  ! grep -vE '^p?nccl\w+$' <<<"$exported" || fail "$soname exports the names above"
  diff <(grep ^nccl <<<"$exported") <(sed -n 's/^p//p' <<<"$exported") ||
    fail "in $soname, the names above have no twin"
done
echo "Both libraries export all $(wc -l <<<"$wanted") names"
