/* An extension table of the npu plugin. A program finds it with Device::extension. */
#ifndef TENON_NPU_COUNTERS_H
#define TENON_NPU_COUNTERS_H

#include <tenon/plugin.h>

#define NPU_COUNTERS_NAME "npu.counters"
#define NPU_COUNTERS_VERSION 2

/* Each counts from the loading of the plugin. */
typedef struct NpuCounters {
  TenonExtension header;
  uint64_t (*plans_prepared)(void);
  /* Copies on the device that were queued to move elements to other places in their tiles: all but
   * those from a whole buffer to a whole buffer of its shape. */
  uint64_t (*format_conversions)(void);
  /* Kernels and executables that the device has started. One that is deferred does not count. */
  uint64_t (*launches)(void);

  /* Since version 2. */
  uint64_t (*executables_compiled)(void);
  uint64_t (*executables_released)(void);
  /* Biases and activations that were compiled into the product before them. */
  uint64_t (*ops_fused)(void);
  /* The local memory that was planned for the values inside executables. */
  uint64_t (*intermediate_bytes)(void);
} NpuCounters;

#endif /* TENON_NPU_COUNTERS_H */
