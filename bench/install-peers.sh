#!/bin/sh
# Installs what `braid-bench compare` measures Braid against, PyTorch's Gloo and Open MPI, from
# conda-forge into DIR; and for the tests mpi4py, MPICH into DIR/mpich, gfortran into DIR/fortran, and into
# DIR/oldest the oldest PyTorch and Python that braid_torch supports.
# Does nothing about what is there already.
set -eu

if [ $# -ne 1 ] || [ -z "$1" ] || [ "${1#-}" != "$1" ]; then
	echo "usage: $0 DIR" >&2
	exit 2
fi
case $1 in
/*) dir=$1 ;;
*) dir=$PWD/$1 ;;
esac

fail() {
	echo "install-peers: $*" >&2
	exit 1
}

installed() {
	[ -x "$dir/bin/mpicc" ] && [ -x "$dir/bin/mpirun" ] &&
		"$dir/bin/python" -I -c 'import torch; assert torch.distributed.is_gloo_available()' 2>/dev/null
}

find_manager() {
	manager=$(command -v micromamba || command -v mamba || command -v conda) ||
		fail "this needs micromamba, mamba or conda on PATH"
}

if ! installed; then
	find_manager
	if [ -d "$dir/conda-meta" ]; then
		action=install
	else
		# Creating an environment may wipe its directory, so only an empty one is given up.
		[ ! -e "$dir" ] || rmdir "$dir" 2>/dev/null || fail "$dir exists, and is neither empty nor a conda environment"
		action=create
	fi
	"$manager" "$action" --yes --prefix "$dir" --override-channels --channel conda-forge pytorch-cpu openmpi
	installed || fail "$manager finished, but Gloo or Open MPI does not work in $dir"
fi

if ! "$dir/bin/python" -I -c 'import mpi4py' 2>/dev/null; then
	find_manager
	"$manager" install --yes --prefix "$dir" --override-channels --channel conda-forge --freeze-installed mpi4py
fi

# Its programs have the same names as Open MPI's, so it has an environment of its own.
if [ ! -x "$dir/mpich/bin/mpiexec" ]; then
	find_manager
	"$manager" create --yes --prefix "$dir/mpich" --override-channels --channel conda-forge mpich
fi

if ! "$dir/oldest/bin/python" -I -c 'import importlib.util as u; assert u.find_spec("torch")' 2>/dev/null; then
	find_manager
	"$manager" create --yes --prefix "$dir/oldest" --override-channels --channel conda-forge pytorch-cpu=2.8 python=3.10
fi

# The Fortran modules of the two MPIs need a compiler as new as the one that made them.
if [ ! -x "$dir/fortran/bin/gfortran" ]; then
	find_manager
	"$manager" create --yes --prefix "$dir/fortran" --override-channels --channel conda-forge gfortran
fi

command -v cc >/dev/null || echo "install-peers: comparing with Open MPI also needs a C compiler named cc" >&2
echo "Gloo, Open MPI and MPICH are in $dir"
