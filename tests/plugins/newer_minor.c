/* A plugin from a later minor version, with fields, an op, a dtype and an extension that the host
 * does not know and must ignore (ABI-2). */
#include "tiny_device.h"

#define GROWN(type)          \
  struct {                   \
    type known;              \
    unsigned char later[40]; \
  }

#define GROW(grown, original)                         \
  do {                                                \
    (grown).known = (original);                       \
    (grown).known.struct_size = sizeof(grown);        \
    memset((grown).later, 0xA5, sizeof(grown).later); \
  } while (0)

static GROWN(TenonDeviceTable) device_table;
static GROWN(TenonAllocatorTable) allocator_table;
static GROWN(TenonKernel) kernels[2];
static GROWN(TenonPlugin) tables;

static const TenonExtension later_extension = {sizeof(TenonExtension), 3, "tenon.later"};
static const TenonExtension* const extensions[] = {&later_extension, NULL};

TenonStatus tenon_plugin_init(const TenonHost* services, const TenonPlugin** plugin) {
  host = services;
  GROW(device_table, tiny_device);
  GROW(allocator_table, tiny_allocator);

  /* add comes second, so that only a host that steps by kernel_stride finds it. */
  GROW(kernels[0], tiny_add);
  kernels[0].known.op = 9999;
  GROW(kernels[1], tiny_add);
  kernels[1].known.dtypes |= TENON_DTYPE(40);

  GROW(tables, tiny_plugin);
  tables.known.abi_minor = 7;
  tables.known.device = &device_table.known;
  tables.known.allocator = &allocator_table.known;
  tables.known.kernels = &kernels[0].known;
  tables.known.kernel_count = 2;
  tables.known.kernel_stride = sizeof kernels[0];
  tables.known.extensions = extensions;
  *plugin = &tables.known;
  return TENON_OK;
}
