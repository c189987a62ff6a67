#!/usr/bin/env bash
# Usage: tests/real_launchers.sh SCCL [torchrun=PATH] [mpirun=PATH] [mpiexec=PATH]
#
# Has real launchers start every operation of `sccl perf` on four ranks of two hosts, which are
# network namespaces of this script's own. SCCL is the built command; mpirun is Open MPI's and
# mpiexec is MPICH's. Needs root, or leave to make a user namespace.
set -euo pipefail

if [[ ${1:-} == --on ]]; then # The launchers' remote shell.
  shift
  while [[ $1 == -* ]]; do shift; done
  host=${1//10.3.0./host}
  exec ip netns exec "$host" unshare --uts bash -c "hostname $host; ${*:2}"
fi
self=$(readlink -f "$0")
if [[ ${1:-} != --inside ]]; then
  exec unshare --map-root-user --net --mount "$self" --inside "$@"
fi
sccl=$(readlink -f "$2")

mount -t tmpfs tmpfs /run
ip link add name end1 type veth peer name end2
for n in 1 2; do
  ip netns add "host$n"
  ip link set "end$n" netns "host$n"
  ip -n "host$n" address add "10.3.0.$n/24" dev "end$n"
  ip -n "host$n" link set "end$n" up
  ip -n "host$n" link set lo up
done
printf '127.0.0.1 localhost\n10.3.0.1 host1\n10.3.0.2 host2\n' >/run/hosts
mount --bind /run/hosts /etc/hosts
printf '#!/bin/sh\nexec %q --on "$@"\n' "$self" >/run/agent
chmod +x /run/agent

launch() {
  local name=$1 path=$2 program=("${@:3}")
  case $name in
    torchrun)
      local flags="--nnodes 2 --nproc-per-node 2 --master-addr host1 --no-python"
      /run/agent host2 "$path" "$flags" --node-rank 1 "${program[@]}" &
      /run/agent host1 "$path" "$flags" --node-rank 0 "${program[@]}" && wait $!
      ;;
    mpirun)
      /run/agent host1 "$path" --allow-run-as-root --mca plm_rsh_agent /run/agent --bind-to none \
        -H host1:2,host2:2 "${program[@]}"
      ;;
    mpiexec)
      /run/agent host1 "$path" -launcher ssh -launcher-exec /run/agent -hosts host1:2,host2:2 \
        "${program[@]}"
      ;;
    *) echo "unknown launcher '$name'" >&2 && return 2 ;;
  esac
}

operations=(all_reduce reduce broadcast all_gather all_gatherv reduce_scatter reduce_scatterv
  scatter gather alltoall alltoallv alltoallvc sendrecv batch_sendrecv barrier)
failed=0
for launcher in "${@:3}"; do
  for operation in "${operations[@]}"; do
    if output=$(launch "${launcher%%=*}" "${launcher#*=}" \
      "$sccl" perf "$operation" -b 8 -e 4M -f 16 -n 2 -w 1 2>&1) &&
      [[ $output == *"4 ranks connected"*"on 2 hosts over TCP"* ]]; then
      echo "${launcher%%=*} $operation: passed"
    else
      printf '%s %s: FAILED\n%s\n' "${launcher%%=*}" "$operation" "$output"
      failed=1
    fi
  done
done
exit $failed
