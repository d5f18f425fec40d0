#!/bin/bash
# Usage: conda.sh adios2|h5py|minio|mpich5|openmpi5|pylint|rclone
#
# Prints the prefix of an environment from conda-forge, which micromamba first
# installs in ~/.cache/ckpt.
set -euo pipefail

die() {
	echo "conda.sh: $*" >&2
	exit 1
}

case ${1:-} in
adios2) packages=('adios2=2.12.1=mpi_openmpi*') ;;
h5py) packages=(h5py hdf5plugin) ;;
minio) packages=(minio-server=2025.01.20.14.49.07) ;;
mpich5) packages=('mpich=5') ;;
openmpi5) packages=('openmpi=5' 'hdf5=2.*=mpi_openmpi*') ;;
pylint) packages=(ruff=0.16.9 mypy=2.3.0 python=3.11 numpy=2 xarray=2026.9.0 mpi4py=4 openmpi) ;;
rclone) packages=(rclone=1.73.3) ;;
*) die "choose adios2, h5py, minio, mpich5, openmpi5, pylint or rclone" ;;
esac
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/ckpt/$1
if [[ ! -d $prefix/bin ]]; then
	command -v micromamba >/dev/null || die "$1 needs micromamba"
	echo "Installing ${packages[*]} in $prefix" >&2
	micromamba create -q -y -p "$prefix" -c conda-forge "${packages[@]}" >&2
fi
echo "$prefix"
