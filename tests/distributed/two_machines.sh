#!/usr/bin/env bash
# two_machines.sh MPIEXEC COMMAND... runs two ranks that share only a virtual cable. It is started
# in new network, mount and process namespaces, so all that it sets up ends with it.
set -euo pipefail

# mpiexec calls this script in place of ssh.
if [[ -n ${FAR_SIDE-} ]]; then
  while [[ $1 == -* ]]; do shift; done
  exec nsenter --target "$FAR_SIDE" --net --mount --uts --wd="$PWD" sh -c "${*:2}"
fi

set_up='mount -t sysfs sysfs /sys && mount -t tmpfs tmpfs /dev/shm && ip link set lo up'
sh -c "$set_up"
coproc unshare --net --mount --uts sh -c "$set_up && echo far >/proc/sys/kernel/hostname && echo && exec sleep 600"
far=$COPROC_PID
read -r <&"${COPROC[0]}"

ip link add name cable type veth peer name cable netns "$far"
ip address add 10.0.0.1/24 dev cable
ip link set cable up
nsenter --target "$far" --net sh -c 'ip address add 10.0.0.2/24 dev cable && ip link set cable up'
for _ in {1..200}; do
  [[ $(cat /sys/class/net/cable/operstate "/proc/$far/root/sys/class/net/cable/operstate") == up?up ]] && break
  sleep 0.05
done

FAR_SIDE=$far UCX_TLS=self,tcp UCX_NET_DEVICES=cable "$1" -launcher ssh -launcher-exec "$(realpath "$0")" \
  -iface cable -hosts 10.0.0.1,10.0.0.2 -n 2 "${@:2}"
echo "bytes over the link: $(</sys/class/net/cable/statistics/tx_bytes)"
