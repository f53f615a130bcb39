#!/bin/bash
# compiler.sh PREFIX FAMILY MAJOR LIBC: makes conda-forge's compiler work like the distribution's, under its names.
# LIBC says whose C library it uses: `system` or `sysroot`. The headers and libraries of .deb packages follow.
set -euo pipefail
shopt -s nullglob
umask 022
prefix=$1 family=$2 major=$3 libc=$4
triplet=$HOSTTYPE-conda-linux-gnu multiarch=$HOSTTYPE-linux-gnu
exposed=$prefix/exposed sysroot=$prefix/$triplet/sysroot
cd "$prefix"

# The compiler's own folders would win over every package. So what a program may load is only in exposed/lib.
move_libraries() {
  local name file
  if [[ -f lib/libomp.so ]]; then
    # With it, libgomp is another name of LLVM's OpenMP.
    mv lib/libomp.so "$exposed/lib"
    find lib -maxdepth 1 -xtype l -name 'libgomp*' -exec ln -sfr "$exposed/lib/libomp.so" {} \;
  fi
  for name in lib{stdc++,gomp,atomic,itm,quadmath,{a,hwa,l,t,ub}san}; do
    for file in lib/"$name".so{,.[0-9]}; do
      [[ ! -e $file ]] || ln -sfr "$(realpath "$file")" "$exposed/$file"
    done
    for file in {lib,lib/gcc/*/*,"$triplet"/lib{,64}}/"$name".a; do
      [[ -L $file || ! -e $file ]] || mv "$file" "$exposed/lib"
    done
    rm -f {lib/gcc/*/*,"$triplet"/lib{,64}}/"$name".so*
  done
  find lib -maxdepth 1 -type l -name '*.so' -delete
  # This one would give every program the run path of all that the compiler itself needs.
  rm -f lib/gcc/*/*/specs
}

use_system() {
  flags=(--sysroot=/ "-B/usr/lib/$multiarch" -idirafter "/usr/include/$multiarch")
  rm -rf "$sysroot"
}

# A system with that glibc has an older libstdc++ too. So each binary gets what it needs of this one, for itself alone.
use_sysroot() {
  local linker
  rm "$exposed"/lib/{libstdc++.so*,libgcc_s.so*}
  # CMake learns from the last of these where the system has its libraries, and looks in exposed/libc first.
  flags=(-idirafter /usr/local/include -idirafter "/usr/include/$multiarch" -idirafter /usr/include "-L$exposed/lib/$multiarch")
  mkdir -p "$exposed/lib/$multiarch" "$sysroot/usr/local/lib64"
  ln -sr "$sysroot/usr/lib64" "$exposed/libc"
  ln -s "/usr/lib/$multiarch" "$sysroot/usr/local/lib"
  # The linker reads what a prebuilt library loads, and the system's copies of these need the system's glibc.
  ln -sr lib/{libstdc++.so.6,libgcc_s.so.1} "$sysroot/usr/local/lib64"
  if [[ $family == gcc ]]; then
    printf '*link:\n+ --exclude-libs=libstdc++.a\n' >"$exposed/specs"
    flags+=("-specs=$exposed/specs")
  else
    # With a -Wl flag, Clang would link even for `clang -v` or a header. So the flag comes from the linker that it finds.
    mkdir "$exposed/libexec"
    for linker in ld ld.{bfd,gold,lld,mold}; do
      write_program "$exposed/libexec/$linker" "/usr/local/libexec/envgen/$linker" --exclude-libs=libstdc++.a
    done
    flags+=("-B$exposed/libexec")
  fi
}

# write_program FILE WORD...: it runs these words, and its own arguments.
write_program() {
  printf '#!/bin/sh\nexec %s "$@"\n' "${*:2}" >"$1"
  chmod 755 "$1"
}

# wrap PROGRAM NAME...
wrap() {
  local name
  write_program "$exposed/bin/$2" "$prefix/bin/$1" "${flags[@]}"
  for name in "${@:3}"; do ln -s "$2" "$exposed/bin/$name"; done
}

rm -f "$exposed"/bin/*
move_libraries
if [[ $libc == sysroot ]]; then use_sysroot; else use_system; fi
if [[ $family == gcc ]]; then
  wrap "$triplet-gcc" gcc "gcc-$major" cc
  wrap "$triplet-g++" g++ "g++-$major" c++
  wrap "$triplet-cpp" cpp
  for tool in gcc-{ar,nm,ranlib} gcov; do ln -sr "bin/$triplet-$tool" "$exposed/bin/$tool"; done
else
  # CMake looks for OpenMP only in the folders that the compiler names to the linker.
  if [[ -f $exposed/lib/libomp.so ]]; then
    mkdir "$exposed/openmp"
    ln -s ../lib/libomp.so "$exposed/openmp"
    flags+=("-L$exposed/openmp")
  fi
  # Clang warns of a flag that a command does not use, unless it is in such a file.
  printf '%s\n' "${flags[@]}" >"$exposed/clang.cfg"
  flags=(--config "$exposed/clang.cfg")
  wrap clang clang "clang-$major" cc
  wrap clang++ clang++ "clang++-$major" c++
fi
