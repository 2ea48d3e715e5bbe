/* They are a twentieth of the archive, and nothing needs them where a panic aborts.
   -Cforce-unwind-tables=no leaves them in a program that is linked with the standard library by LTO. */
SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;
