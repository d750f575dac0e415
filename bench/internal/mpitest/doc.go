// Package mpitest has no code, only the tests of libbraid-mpi.so: unchanged MPI programs under Open MPI and MPICH, on
// hosts that are network namespaces.
package mpitest
