/* QEMU's virt board: RAM, and the first instruction, at 0x80000000. */
ENTRY(_start)

SECTIONS {
  . = 0x80000000;
  .text : { KEEP(*(.text.start)) *(.text .text.*) }
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
  .init_array : ALIGN(8) {
    mxkit_constructors_start = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*))) KEEP(*(.init_array))
    mxkit_constructors_end = .;
  }
  /* Its own page, or QEMU would retranslate code whenever data changes. */
  .data : ALIGN(4096) { *(.data .data.* .sdata .sdata.*) }
  .bss : ALIGN(8) {
    mxkit_bss_start = .;
    *(.sbss .sbss.* .bss .bss.*)
    mxkit_bss_end = .;
  }
  .stacks (NOLOAD) : { *(.stacks) }
  mxkit_heap_start = ALIGN(4096);
  /DISCARD/ : { *(.eh_frame) }
}
