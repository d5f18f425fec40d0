#!/bin/bash
# Usage: deps.sh GROUP...
#
# Installs the Debian or Ubuntu packages of each group that this machine lacks,
# as root or through sudo.
set -euo pipefail

declare -A groups=(
	[mpi]="gcc libc6-dev pkg-config libopenmpi-dev openmpi-bin"
	[hdf5]="libhdf5-openmpi-dev libhdf5-dev"
	[nodes]="iproute2 procps"
	[test]="git fio hdf5-tools python3-h5py python3-hdf5plugin python3-netcdf4 netcdf-bin e2fsprogs"
	[fortran]="gfortran"
	[languages]="g++ cmake make"
	[python]="python3-pip python3-setuptools python3-wheel python3-numpy python3-mpi4py python3-xarray"
	[mpich]="mpich libmpich-dev libhdf5-mpich-dev"
	[gluster]="glusterfs-server glusterfs-client fuse3 attr"
	[guest]="user-mode-linux kmod iproute2 e2fsprogs"
	[nfs]="nfs-kernel-server"
	[slurm]="slurm-wlm munge"
)

die() {
	echo "deps.sh: $*" >&2
	exit 1
}

(($#)) || die "name some of these groups: ${!groups[*]}"
wanted=()
for group; do
	[[ -v groups[$group] ]] || die "no group $group; choose from: ${!groups[*]}"
	read -ra packages <<<"${groups[$group]}"
	wanted+=("${packages[@]}")
done

if ! command -v apt-get >/dev/null; then
	echo "Not Debian or Ubuntu: assuming that the equivalents of ${wanted[*]} are installed." >&2
	exit 0
fi

missing=()
for package in "${wanted[@]}"; do
	[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 -o Dpkg::Use-Pty=0)
if ((EUID != 0)); then
	command -v sudo >/dev/null || die "no sudo here; ask an administrator to run: apt-get install ${missing[*]}"
	apt=(sudo "${apt[@]}")
fi
echo "Installing missing system packages: ${missing[*]}" >&2
"${apt[@]}" update >&2 || echo "apt-get update failed; trying the package lists at hand." >&2
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
