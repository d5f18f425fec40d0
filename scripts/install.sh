#!/bin/bash
# Usage: install.sh PREFIX [commands|c|fortran|scr|veloc]...
#
# Builds the named parts, or all of them, and installs them under PREFIX. The
# last three need the part c. `make install` runs this script.
#
#   MPICC    the MPI's C compiler (default: mpicc)
#   MPIFC    its Fortran compiler (default: the mpifort that goes with MPICC)
#   HDF5     the pkg-config name of an HDF5 for that MPI, or none
#            (default: Debian's for one of Debian's MPIs, and otherwise none)
#   DESTDIR  a directory to put in front of PREFIX, for packagers
#
# CFLAGS and FFLAGS are added to the compilers' flags.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
version=1.0.0 # of the C interface; the first number is in the sonames

note() { echo "install.sh: $*" >&2; }
die() { note "$@" && exit 2; }

[[ ${1:-} ]] || die "usage: install.sh PREFIX [commands|c|fortran|scr|veloc]..."
prefix=$(realpath -ms "${1/#\~\//$HOME/}")
shift
[[ $prefix != *[,:\;\"\$\#\\]* ]] || die "the linker, pkg-config or CMake would misread the path $prefix"
out=$(realpath -ms "${DESTDIR:-}$prefix")

mpicc=$(command -v "${MPICC:-mpicc}") || die "there is no ${MPICC:-mpicc}; set MPICC to your MPI's C compiler"
wrapper=$(basename "$mpicc")
mpifc=${MPIFC:-$(dirname "$mpicc")/${wrapper/mpicc/mpifort}}
read -ra cflags <<<"-O2 -g -Wall -Wextra ${CFLAGS:-}"
read -ra fflags <<<"-O2 -g ${FFLAGS:-}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [[ ! -v HDF5 && $mpicc =~ ^(/usr)?/bin/ ]]; then
	HDF5=hdf5-mpich
	[[ $("$mpicc" -dM -E -include mpi.h - </dev/null) != *'define OPEN_MPI '* ]] || HDF5=hdf5-openmpi
	pkg-config --exists $HDF5 || HDF5=none
fi
tags=mpicc
if [[ ${HDF5:-none} == none ]]; then
	note "leaving out the layout hdf5 and the import of HDF5 files; HDF5 names the pkg-config package that has them"
	tags+=,nohdf5
else
	CGO_CFLAGS="${CGO_CFLAGS:--O2 -g} $(pkg-config --cflags "$HDF5")"
	CGO_LDFLAGS="${CGO_LDFLAGS:-} $(pkg-config --libs-only-L "$HDF5")"
	export CGO_CFLAGS CGO_LDFLAGS
fi

go_build() { CC=$mpicc CGO_ENABLED=1 go -C "$root" build -buildvcs=false -tags "$tags" "$@"; }

# publish NAME DESCRIPTION installs $work/libNAME.so with its links, and NAME.pc.
publish() {
	local lib=lib$1.so requires=ckpt
	[[ $1 != ckpt ]] || requires=
	install -D "$work/$lib" "$out/lib/$lib.$version"
	ln -sf "$lib.$version" "$out/lib/$lib.${version%%.*}"
	ln -sf "$lib.${version%%.*}" "$out/lib/$lib"
	install -D -m 644 /dev/stdin "$out/lib/pkgconfig/$1.pc" <<-EOF
		prefix=${prefix// /\\ }
		includedir=\${prefix}/include
		libdir=\${prefix}/lib
		mpicc=$mpicc

		Name: $1
		Description: $2
		Version: $version
		Requires: $requires
		Cflags: -I\${includedir}
		Libs: -L\${libdir} -Wl,-rpath,\${libdir} -l$1
	EOF
}

# layer NAME DESCRIPTION COMPILER ARG... links and installs a library that calls libckpt.
layer() {
	"${@:3}" -shared -fPIC -I "$root/capi/include" -o "$work/lib$1.so" -Wl,-soname,"lib$1.so.${version%%.*}" \
		-L "$out/lib" -Wl,-rpath,"\$ORIGIN" -Wl,--no-undefined -lckpt
	publish "$1" "$2"
}

install_commands() {
	go_build -o "$out/bin/" ./cmd/...
}

install_c() {
	cp "$root/capi/exports.map" "$work" # Go would split a path that has spaces.
	go_build -trimpath -buildmode=c-shared -o "$work/libckpt.so" \
		-ldflags "-w -extldflags '-Wl,-soname,libckpt.so.${version%%.*} -Wl,--version-script,$work/exports.map'" ./capi
	publish ckpt "Checkpoint and restart for MPI programs"
	install -D -m 644 -t "$out/include" "$root/capi/include/ckpt.h"
	install -D -m 644 -t "$out/lib/cmake/ckpt" "$root/capi/cmake/ckptConfig.cmake"
	sed "s/@VERSION@/$version/" "$root/capi/cmake/ckptConfigVersion.cmake.in" >"$out/lib/cmake/ckpt/ckptConfigVersion.cmake"
	printf 'set(ckpt_MPI_%s_COMPILER "%s")\n' C "$mpicc" CXX "$(dirname "$mpicc")/${wrapper/mpicc/mpicxx}" Fortran "$mpifc" \
		>"$out/lib/cmake/ckpt/ckptMPI.cmake"
}

# stand_in DIR LIBRARY installs the layer in capi/DIR, which has the interface of another library.
stand_in() {
	layer "ckpt-$1" "The interface of $2, on ckpt" "$mpicc" "${cflags[@]}" -std=gnu11 -D_GNU_SOURCE -fvisibility=hidden \
		-I "$root/capi/compat" "$root"/capi/{compat,"$1"}/*.c
	install -D -m 644 -t "$out/include" "$root/capi/$1/$1.h"
}

install_scr() { stand_in scr SCR; }

install_veloc() { stand_in veloc VeloC; }

install_fortran() (
	src=$root/capi/fortran mpifc=$(realpath -s "$(command -v "$mpifc")")
	"$mpicc" "${cflags[@]}" -fPIC -c "$src/inspect.c" -o "$work/inspect.o"
	cd "$work" # where compilers write module files. Each source needs those before it.
	layer ckpt-fortran "The Fortran module of ckpt" "$mpifc" "${fflags[@]}" inspect.o \
		"$src"/{c.f90,elements.f90,variables.f90,describe.f90,generic.F90,binding.f90,store.f90,steps.f90,ckpt.f90}
	install -D -m 644 -t "$out/include" ckpt.mod
)

has_fortran() {
	echo 'use mpi_f08; end' >"$work/probe.f90"
	"$mpifc" -c "$work/probe.f90" -o "$work/probe.o" &>/dev/null
}

parts=("$@")
((${#parts[@]})) || parts=(commands c fortran scr veloc)
if [[ " ${parts[*]} " == *" fortran "* ]] && ! has_fortran; then
	(($# == 0)) || die "$mpifc cannot compile a program that uses mpi_f08; set MPIFC to your MPI's Fortran compiler"
	note "leaving out the Fortran module, since $mpifc cannot compile a program that uses mpi_f08; MPIFC names another"
	read -ra parts <<<"${parts[*]/fortran/}"
fi
for part in "${parts[@]}"; do
	declare -F "install_$part" >/dev/null || die "there is no part $part"
	"install_$part"
done
