#!/bin/sh
# find-compiler.sh [clang | gcc | PROGRAM] [DIR] [PLATFORM]
# Prints the family and the path of the first C++ compiler in DIR, or on PATH, that has the RVV 1.0
# intrinsics, or for the platform `host` those of AVX2. One that was pointed to is printed even
# without them, to give its own error.
wanted=${1:-}
dir=${2:-}
platform=${3:-}

clangs=$(printf 'clang++%s\n' -19 -20 -21 -22 '' -23 -24 -25 -26)
gccs=$(for triple in riscv64-linux-gnu riscv64-unknown-linux-gnu riscv64-unknown-elf \
  riscv32-unknown-elf riscv64-none-elf riscv-none-elf; do
  printf "$triple-g++%s\n" '' -14 -15 -16
done)
[ "$platform" != host ] || gccs=$(printf 'g++%s\n' '' -12 -13 -14 -15 -16)
case $wanted in
  '') names=$(printf '%s\n' "$clangs" "$gccs") ;;
  clang) names=$clangs ;;
  gcc) names=$gccs ;;
  *) names=$wanted ;;
esac

locate() {
  case ${dir:+dir}:$1 in
    :* | dir:*/*) command -v "$1" ;;
    *) command -v "$dir/$1" || command -v "$dir/bin/$1" ;;
  esac
}

family() {
  case ${1##*/} in
    *clang*) echo clang ;;
    *) case $("$1" --version 2>/dev/null) in *clang*) echo clang ;; *) echo gcc ;; esac ;;
  esac
}

has_intrinsics() {
  if [ "$platform" = host ]; then
    printf '#include <bit>\n' |
      "$2" -march=x86-64-v3 -std=c++20 -E -xc++ - >/dev/null 2>&1
    return
  fi
  target=
  [ "$1" = gcc ] || target=--target=riscv64-linux-gnu
  printf '#if __riscv_v_intrinsic < 12000\n#error\n#endif\n' |
    "$2" $target -march=rv64gcv -mabi=lp64d -E -xc++ - >/dev/null 2>&1
}

first=
IFS='
'
for name in $names; do
  path=$(locate "$name") || continue
  kind=$(family "$path")
  has_intrinsics "$kind" "$path" && echo "$kind $path" && exit
  first=${first:-$kind $path}
done
if [ -n "$dir" ] || [ "$names" = "$wanted" ]; then echo "$first"; fi
