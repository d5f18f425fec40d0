#!/bin/bash
# Usage: with-mpi.sh ompio|romio|mpich|openmpi5|abi COMMAND [ARG]...
#
# Runs COMMAND in an environment where go and make install build against, and tests launch
# with, the named MPI:
#
#   ompio     Debian's Open MPI with its own MPI-IO
#   romio     Debian's Open MPI with ROMIO
#   mpich     Debian's MPICH
#   openmpi5  conda-forge's Open MPI 5 and HDF5 2, from $OPENMPI5 if that is
#             set, or else installed by micromamba in ~/.cache/ckpt
#   abi       the standard ABI of MPI 5, as conda-forge's MPICH 5 has it, from
#             $MPICH5 or installed likewise; with Debian's serial HDF5
set -euo pipefail

die() {
	echo "with-mpi.sh: $*" >&2
	exit 2
}

(($# > 1)) || die "usage: with-mpi.sh ompio|romio|mpich|openmpi5|abi COMMAND [ARG]..."
case $1 in
ompio)
	export MPIRUN=mpirun.openmpi OMPI_MCA_io=ompio
	;;
romio)
	# ROMIO's component is named after its version.
	export MPIRUN=mpirun.openmpi OMPI_MCA_io=^ompio
	;;
mpich)
	export MPIRUN=mpirun.mpich MPICC=mpicc.mpich GOFLAGS="${GOFLAGS:-} -tags=mpich"
	;;
openmpi5)
	prefix=${OPENMPI5:-$("$(dirname "$0")/conda.sh" openmpi5)} || die "set OPENMPI5 to a prefix that holds Open MPI 5 and HDF5"
	export MPIRUN=$prefix/bin/mpirun GOFLAGS="${GOFLAGS:-} -tags=mpicc"
	export CC=$prefix/bin/mpicc MPICC=$prefix/bin/mpicc OMPI_CC=gcc OMPI_CXX=g++ PKG_CONFIG_PATH=$prefix/lib/pkgconfig HDF5=hdf5
	;;
abi)
	prefix=${MPICH5:-$("$(dirname "$0")/conda.sh" mpich5)} || die "set MPICH5 to a prefix that holds MPICH 5 with mpicc_abi"
	export MPIRUN=$prefix/bin/mpirun GOFLAGS="${GOFLAGS:-} -tags=mpicc,hdf5serial,nohdf5"
	export CC=$prefix/bin/mpicc_abi MPICC=$prefix/bin/mpicc_abi MPICH_CC=gcc
	# The wrapper records no path to its library.
	export CGO_LDFLAGS="${CGO_LDFLAGS:-} -Wl,-rpath,$prefix/lib"
	;;
*) die "no MPI named $1; choose ompio, romio, mpich, openmpi5 or abi" ;;
esac
shift
exec "$@"
