/* The "test.counters" extension of the `narrow` and `queue` plugins, which lets a test see what the
 * host holds and how often it calls. */
#ifndef TENON_TESTS_PLUGINS_COUNTERS_H
#define TENON_TESTS_PLUGINS_COUNTERS_H

#include <tenon/plugin.h>

#define TEST_COUNTERS_NAME "test.counters"
#define TEST_COUNTERS_VERSION 1

/* Summed over the plugin's devices. */
typedef struct TestCounts {
  /* Alive now. */
  int64_t buffers;
  int64_t buffer_bytes;
  int64_t plans;
  int64_t events;
  int64_t streams;
  /* Since the plugin was loaded, failed calls included. */
  int64_t allocate_calls;
  int64_t prepare_calls;
  int64_t stream_synchronize_calls;
} TestCounts;

typedef struct TestCounters {
  TenonExtension header;
  /* May be called from any thread. */
  TestCounts (*read)(void);
} TestCounters;

#endif /* TENON_TESTS_PLUGINS_COUNTERS_H */
