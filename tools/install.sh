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
read -ra drop_ins <<<"${DROP_INS:?}"
install -D -m 755 -t "$prefix/lib/sccl/compat" "${drop_ins[@]}"
for library in "${drop_ins[@]##*/}"; do
  ln -sfn "$library" "$prefix/lib/sccl/compat/${library%.*}"
done

version=$(sed -nE 's/^#define SCCL_(MAJOR|MINOR|PATCH) //p' "$prefix/include/sccl.h" | paste -sd .)
# What a program that links libsccl.a must name too. AMD's runtime is a shared library.
needs="-lstdc++ -lm -ldl -lrt -lpthread"
hip=$(ldd "$SHARED_LIBRARY" | awk '/libamdhip64.* => \// { print $3 }')
[[ -z $hip ]] || needs+=" -L${hip%/*} -Wl,-rpath,${hip%/*} -lamdhip64"
read -ra package_files <<<"${PACKAGE_FILES:?}"
for file in "${package_files[@]}"; do
  [[ $file == *.pc ]] && folder=pkgconfig || folder=cmake/sccl
  text=$(<"$file")
  text=${text//@VERSION@/"$version"}
  text=${text//@SONAME@/"${SHARED_LIBRARY##*/}"}
  install -D -m 644 /dev/stdin "$prefix/lib/$folder/${file##*/}" <<<"${text//@STATIC_NEEDS@/"$needs"}"
done
echo "Installed SCCL in $prefix"
