#!/usr/bin/env bash
# A run across two network namespaces, whole, and again with one worker killed on the way.
# It makes the namespaces inside one of its own, so it touches no real network. Linux only.
set -euo pipefail
if [ "${1:-}" != inside ]; then
  exec unshare --user --map-root-user --net --mount "$0" inside
fi

mount -t tmpfs none /run
runs=$(mktemp -d)
trap 'rm -rf "$runs"' EXIT
ip link add wire0 type veth peer name wire1
for i in 0 1; do
  ip netns add machine$i
  ip link set wire$i netns machine$i
  ip -n machine$i addr add 10.0.0.$((i + 1))/24 dev wire$i
  ip -n machine$i link set wire$i up
  ip -n machine$i link set lo up
done

phases='[{kind = "warm_start", updates = 2, batches_per_update = 2},
  {kind = "famp", updates = 14, tasks_per_update = 24, inner_steps = 4}]'

start() {  # The run's name, then the machine's number. The two share no folder.
  GLOO_SOCKET_IFNAME=wire$2 OMP_NUM_THREADS=1 ip netns exec machine$2 \
    torchrun --nnodes 2 --node-rank "$2" --nproc-per-node 1 --max-restarts 3 \
    --master-addr 10.0.0.1 --local-addr 10.0.0.$(($2 + 1)) \
    -m option_zoo train taxi-famp-4opt --out "$runs/$1-$2" --resume --quiet \
    --set "phases=${phases//$'\n'/}" 2>"$runs/$1-$2.log" &
}

start whole 0; first=$!
start whole 1
wait $first $!

start broken 0; first=$!
start broken 1; second=$!
until [ -d "$runs/broken-0/after-0-warm_start" ]; do sleep 0.2; done
sleep 2
kill -KILL "$(pgrep --parent $second)"
wait $first $second

grep -h "^Error" "$runs/broken-0.log"
sha256sum "$runs"/{whole,broken}-0/checkpoint/model.safetensors | cut -c1-64
cmp "$runs"/{whole,broken}-0/checkpoint/model.safetensors && echo "The same weights."
