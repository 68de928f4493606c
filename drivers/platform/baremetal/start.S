# Every hart starts here in machine mode, with its number in a0 and the device tree in a1.

#define MOST_HARTS 64
#define STACK_BYTES_LOG2 16
#define MSTATUS_FS_AND_VS ((1 << 13) | (1 << 9))
#define MIE_SOFTWARE (1 << 3)

.macro reset_stack
    csrr t0, mhartid
    addi t0, t0, 1
    slli t0, t0, STACK_BYTES_LOG2
    lla  sp, stacks
    add  sp, sp, t0
.endm

    .section .text.start, "ax"
    .globl _start
_start:
    li   t0, MOST_HARTS
    bgeu a0, t0, park
    lla  t0, trap
    csrw mtvec, t0
    li   t0, MSTATUS_FS_AND_VS
    csrs mstatus, t0
    # The software interrupt only ends a wfi: mstatus.MIE stays off.
    csrwi mie, MIE_SOFTWARE
#ifdef __riscv_flen
    csrwi fcsr, 0
#endif
    reset_stack
    tail mxkit_hart_main

    .balign 4
trap:
    reset_stack
    csrr a0, mcause
    csrr a1, mepc
    csrr a2, mtval
    csrr a3, mhartid
    mv   a4, ra
    tail mxkit_hart_trap

park:
    wfi
    j    park

    .section .stacks, "aw", @nobits
    .balign 16
stacks:
    .space MOST_HARTS << STACK_BYTES_LOG2
