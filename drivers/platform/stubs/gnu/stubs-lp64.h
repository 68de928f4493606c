/* The riscv64 C library's headers ask for this file under another ABI, and need nothing from it. */
