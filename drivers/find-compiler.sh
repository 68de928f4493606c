#!/bin/sh
# find-compiler.sh [clang | gcc | PROGRAM] [DIR]
# Prints the family and the path of the first C++ compiler in DIR, or on PATH, that has the RVV 1.0
# intrinsics. One that was pointed to is printed even without them, to give its own error.
wanted=${1:-}
dir=${2:-}

clangs=$(printf 'clang++%s\n' -19 -20 -21 -22 '' -23 -24 -25 -26)
gccs=$(for triple in riscv64-linux-gnu riscv64-unknown-linux-gnu riscv64-unknown-elf \
  riscv32-unknown-elf riscv64-none-elf riscv-none-elf; do
  printf "$triple-g++%s\n" '' -14 -15 -16
done)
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
