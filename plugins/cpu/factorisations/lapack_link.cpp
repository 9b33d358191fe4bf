// All of libtenon-lapack.so, which only depends on OpenBLAS. The plugin opens it on first use, so
// that no other program pays for loading OpenBLAS, while the linker and the packages still see the
// dependency.
