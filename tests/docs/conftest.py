from vendor_shell import shell as shell
