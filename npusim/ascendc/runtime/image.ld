/* A device image holds the whole source file, but the host's constructors must not run a second time. */
SECTIONS {
    /DISCARD/ : { *(.init_array .init_array.* .fini_array .fini_array.* .ctors .ctors.*) }
} INSERT BEFORE .text;
