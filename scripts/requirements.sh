# shellcheck shell=bash disable=SC2034,SC2154
# For scripts/setup: what each purpose needs, found by trying, and the packages that provide it.

# lacks WHAT CHOICES [optional]. Choices are lists of packages, separated by |.
lacks() {
  [[ " ${missing[*]} " != *" $1 "* ]] || return 0
  missing+=("$1")
  choices_for+=("$2")
  is_optional+=("${3:-}")
}

# need COMMAND-OR-FILE [PACKAGE]
need() { [[ $1 == /* && -e $1 ]] || command -v "$1" >/dev/null || lacks "$1" "${2:-$1}"; }

# Lists NAME and each NAME-VERSION on PATH.
programs_named() {
  local program
  for program in $(compgen -c "$1"); do [[ ! $program =~ ^$1(-[0-9]+)?$ ]] || echo "$program"; done
}

each_version() {
  local choices='' version
  for version in "${@:2}"; do choices+="|${1//N/$version}"; done
  echo "${choices#|}"
}

links_rvv() {
  local flags=()
  [[ $1 == gcc ]] || flags=(--target=riscv64-linux-gnu -fuse-ld=lld)
  # A GCC for firmware may have no library for this core, and bare metal needs none.
  [[ $1 != gcc || $("$2" -dumpmachine 2>/dev/null) == *linux* ]] || flags=(-c)
  "$2" "${flags[@]}" -march=rv64gcv -mabi=lp64d -std=c++20 -static -xc++ - -o /dev/null 2>/dev/null <<'CXX'
#include <bit>
#if __riscv_v_intrinsic < 12000
#error
#endif
int main() {}
CXX
}

# need_compiler [clang | gcc | PROGRAM] [DIR]
need_compiler() {
  local family path headers=g++-riscv64-linux-gnu clangs gccs choices
  read -r family path <<<"$(sh "$root/drivers/find-compiler.sh" "$1" "$2")"
  [[ -z $path ]] || ! links_rvv "$family" "$path" || return 0
  clangs=$(each_version "clang-N lld-N $headers" 19 20 21 22)
  gccs="$headers=14|$(each_version g++-N-riscv64-linux-gnu 14 15)"
  case ${2:+elsewhere}$1 in
    '') choices="$clangs|$gccs" ;;
    clang) choices=$clangs ;;
    gcc) choices=$gccs ;;
    clang++-19 | clang++-2[0-9]) choices=$(each_version "clang-N lld-N $headers" "${1#*-}") ;;
    *) # Someone's own. Make tells what is wrong with it, but it may only lack the C library.
      [[ $family != clang ]] || need riscv64-linux-gnu-g++ "$headers"
      return
      ;;
  esac
  if [[ $family == clang && $("$path" -dumpversion) =~ ^[0-9]+ ]]; then
    choices="lld-${BASH_REMATCH[0]} $headers|${choices}"
  fi
  lacks "${1:-a compiler} that links C++20 with RVV intrinsics for riscv64: clang 19, GCC 14 or later" "$choices"
}

# need_qemu PROGRAM CHOICES
need_qemu() {
  local version
  version=$({ "$1" --version || "$1-static" --version; } 2>/dev/null) || true
  if [[ $version =~ version\ ([0-9]+)\.([0-9]+) ]]; then
    ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] < 702)) || return 0
  fi
  lacks "$1, from QEMU 7.2 or later" "$2"
}

models_each_core() {
  local core
  for core in spacemit-x60 sifive-p670 sifive-x280; do
    "$1" -mtriple=riscv64 -mcpu=$core <<<'vsetvli zero, a0, e8, m1, ta, ma' &>/dev/null || return 1
  done
}

need_llvm() {
  [[ -n $(programs_named llvm-nm) ]] || lacks "LLVM's binary tools" "$(each_version llvm-N 22 21 20 19)"
}

# need_cycle_model [optional]
need_cycle_model() {
  local program
  for program in $(programs_named llvm-mca); do ! models_each_core "$program" || return 0; done
  lacks "an llvm-mca that models spacemit-x60, sifive-p670 and sifive-x280" "$(each_version llvm-N 22 23 24)" "${1:-}"
}

need_python() {
  python_groups+=("$1")
  [[ -x $venv/bin/pip ]] ||
    python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    lacks "python3, 3.11 or later, with venv" "python3=3.11 python3-venv"
}

# Fills the arrays below for these purposes.
find_missing() {
  missing=() choices_for=() is_optional=() python_groups=()
  local purpose
  for purpose in "$@"; do
    case $purpose in
      python | ggml | peers) need_python "$purpose" ;;
      llm) need_python llm && need_llvm && need_cycle_model optional ;;
      toolchain)
        need make
        need_compiler "${MXKIT_COMPILER:-}" "${COMPILER_DIR:-}"
        ;;
      emulator) [[ -n ${QEMU:-} ]] || need_qemu qemu-riscv64 qemu-user=7.2 ;;
      baremetal) need_qemu qemu-system-riscv64 "qemu-system-riscv=7.2|qemu-system-misc=7.2" ;;
      host) need make && need g++ ;;
      llvm) need_llvm ;;
      bench) need_llvm && need_cycle_model ;;
      test)
        # Some tests read clang's output, whichever compiler builds the kernels.
        need_compiler clang "${COMPILER_DIR:-}"
        need_llvm
        need_cycle_model optional
        need g++
        need setarch util-linux
        need /usr/src/googletest/googletest/src/gtest-all.cc googletest
        need cmake
        need pkg-config pkgconf
        need git
        need gdb-multiarch
        need_python test
        ;;
      rtl)
        for program in make g++ verilator ccache iverilog; do need $program; done
        # cocotb embeds Python in the simulator.
        python3 -c 'import os, sys; from sysconfig import get_config_var as named
sys.exit(not os.path.exists(os.path.join(named("LIBDIR"), named("LDLIBRARY"))))' 2>/dev/null ||
          lacks "Python's shared library" libpython3-dev
        need_python rtl
        ;;
      tree) need debootstrap ;;
      synthesis) need yosys ;;
      lint)
        # Other versions format and warn differently.
        for program in clang-format-19 clang-tidy-19 shellcheck; do need $program; done
        need_python lint
        ;;
      *) echo "setup: unknown purpose '$purpose'" >&2 && exit 2 ;;
    esac
  done
}
