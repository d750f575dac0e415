#!/bin/sh
# Builds the C library into DIR, laid out as a prefix: lib/libbraid.so, include/braid.h, lib/pkgconfig/braid.pc
# and NCCL's plugin, lib/libnccl-net-braid.so. The directory can be moved, or copied over /usr/local.
set -eu
mkdir -p "${1:?usage: $0 DIR}/lib/pkgconfig" "$1/include"
prefix=$(cd "$1" && pwd)
cd "$(dirname "$0")"
version=${VERSION:-$(../../scripts/version.sh)}

CGO_ENABLED=1 go build -trimpath -buildvcs=false -buildmode=c-shared -o "$prefix/lib/libbraid.so.1" \
	-ldflags "-w -extldflags=-Wl,-soname,libbraid.so.1 -X github.com/braid-collectives/braid/internal/version.stamped=$version" .
rm -f "$prefix/lib/libbraid.so.h" # cgo's, of what is not the interface
ln -sf libbraid.so.1 "$prefix/lib/libbraid.so"
${CC:-cc} -std=c11 -O2 -Wall -Wextra -Werror -shared -fPIC -fvisibility=hidden -pthread -o "$prefix/lib/libnccl-net-braid.so" \
	../nccl/plugin/net.c ../nccl/plugin/tuner.c -L"$prefix/lib" -lbraid -ldl -Wl,-z,defs,-soname,libnccl-net-braid.so,-rpath,\$ORIGIN
mkdir -p "$prefix/lib/braid" # see answer_to_default_name in the plugin
${CC:-cc} -shared -o "$prefix/lib/braid/libnccl-net.so" -L"$prefix/lib" -Wl,--no-as-needed,-soname,libnccl-net.so -lnccl-net-braid
cp braid.h "$prefix/include/"
cat >"$prefix/lib/pkgconfig/braid.pc" <<END
prefix=\${pcfiledir}/../..

Name: braid
Description: In-network allreduce and other collectives
Version: ${version#v}
Cflags: -I\${prefix}/include
Libs: -L\${prefix}/lib -lbraid
END
