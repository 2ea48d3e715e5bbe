/* They are a twentieth of the archive, and nothing needs them where a panic aborts.
   -Cforce-unwind-tables=no leaves them in a program that is linked with the standard library by LTO.
   musl's start-up code refers to its own, so those stay. */
SECTIONS { /DISCARD/ : { *(EXCLUDE_FILE(*crtbegin*.o *crtend*.o) .eh_frame) } } INSERT AFTER .text;
