#!/bin/sh
# Puts in DIR all that check.py needs besides PyTorch. It has no links, so that any way of copying keeps it whole.
set -eu
mkdir -p "${1:?usage: $0 DIR}/lib"
kit=$(cd "$1" && pwd)
cd "$(dirname "$0")/../../.."
prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT

client/c/build.sh "$prefix"
cp -R "$prefix/lib/libbraid.so.1" "$prefix/lib/libnccl-net-braid.so" "$prefix/lib/braid" "$kit/lib"
CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags '-s -w' -o "$kit" ./switchd
rm -rf "$kit/braid_torch" "$kit/tests"
cp -R client/torch/braid_torch client/torch/tests client/nccl/gpu/check.py client/nccl/gpu/trainer.py "$kit"
cp "$prefix/lib/libbraid.so.1" "$kit/braid_torch/libbraid.so"
