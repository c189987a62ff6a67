#!/usr/bin/env bash
# Behind //:install, whose runfiles hold what is installed.
set -euo pipefail

if (($# != 1)) || [[ -z $1 || $1 == -* ]]; then
  echo "install: expected one argument, a folder, but got '$*'" >&2
  echo "usage: ./bazelw run //:install -- PREFIX" >&2
  exit 2
fi

prefix=$1
[[ $prefix == /* ]] || prefix=${BUILD_WORKING_DIRECTORY:-$PWD}/$prefix

# Bazel starts us in the runfiles; the build names each file there.
install -D -m 755 -t "$prefix/bin" "${COMMAND:?}"
read -ra headers <<<"${HEADERS:?}"
install -D -m 644 -t "$prefix/include" "${headers[@]}"
install -D -m 644 -t "$prefix/lib" "${STATIC_LIBRARY:?}"
install -D -m 755 -t "$prefix/lib" "${SHARED_LIBRARY:?}"
ln -sfn "${SHARED_LIBRARY##*/}" "$prefix/lib/libsccl.so"
echo "Installed SCCL in $prefix"
