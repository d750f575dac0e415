#!/bin/sh
# Builds DIR/lib/libbraid-mpi.so for the MPI of $MPICC. It loads the libbraid.so.1 that lies beside it.
set -eu
mkdir -p "${1:?usage: $0 DIR}/lib"
library=$(cd "$1/lib" && pwd)/libbraid-mpi.so
source=$(cd "$(dirname "$0")" && pwd)
cc=${CC:-cc}
mpicc=$(command -v "${MPICC:-mpicc}") || {
	echo "there is no ${MPICC:-mpicc}: put Open MPI's or MPICH's on PATH, or name it in MPICC" >&2
	exit 1
}
mpicc=$(realpath --no-symlinks "$mpicc")
objects=$(mktemp -d)
trap 'rm -rf "$objects"' EXIT
cd "$objects"

# The wrapper only finds mpi.h. Linking with it would bring MPI into every shell that inherits LD_PRELOAD.
OMPI_CC=$cc MPICH_CC=$cc "$mpicc" -c -std=gnu11 -D_GNU_SOURCE -O2 -Wall -Wextra -Werror -fPIC -fvisibility=hidden \
	-I"$source/../c" "$source"/*.c
# shellcheck disable=SC2016 # the loader expands $ORIGIN
$cc -shared -o "$library" ./*.o -Wl,-z,defs,-soname,libbraid-mpi.so,-rpath,'$ORIGIN' -pthread -ldl -lm
