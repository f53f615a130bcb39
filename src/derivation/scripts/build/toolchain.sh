#!/bin/bash
# Lets the compilers and CMake that are installed use the packages. Nothing changes for a program without the variables.
set -euo pipefail
shopt -s nullglob
umask 022
scripts=${0%/*} home=/usr/local/libexec/envgen

# Compilers look in the first folder. The second is on $PATH, where a linker that is not installed must not seem to be.
install -D "$scripts/ld.sh" "$home/wrapper"
mkdir -p "$home/bin"
for name in real-ld ld ld.{bfd,gold,lld,mold} /usr/bin/ld.lld-*; do
  name=${name##*/}
  ln -sf wrapper "$home/$name"
  if command -v "$name" >/dev/null; then ln -sf ../wrapper "$home/bin/$name"; fi
done

# CMake reads this file if it is there, and has none of its own before 3.20.
for platforms in /usr/share/cmake-3.1?/Modules/Platform; do
  install -m 644 "$scripts/cudaarchs.cmake" "$platforms/Linux-Initialize.cmake"
done
