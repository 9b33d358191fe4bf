#ifndef KERNELS_H
#define KERNELS_H

#include <tenon/plugin.h>

extern const TenonKernel kernels[];
extern const uint32_t kernel_count;

#endif /* KERNELS_H */
