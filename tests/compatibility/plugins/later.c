/* Presents the plugin at BASE_PLUGIN as one of a later minor version (ABI-2). Every table and entry
 * is longer, and ends in junk. There are ops, dtypes, layouts, flags, numerics, options and
 * extensions that the host cannot know, and whatever it uses of those aborts. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/extensions/collectives.h>
#include <tenon/extensions/compile.h>
#include <tenon/extensions/graph.h>
#include <tenon/extensions/options.h>
#include <tenon/extensions/vendor_ops.h>

enum { JUNK_BYTES = 40, LATER_DTYPE = 47, LATER_BIT = 1 << 30, MOST_EXTENSIONS = 8 };

static uint64_t arena[4096];
static size_t arena_used;
static TenonStatus (*describe_base)(int32_t index, TenonDeviceInfo* info);

/* A copy of a struct that has `size` bytes in today's headers. Copies lie one after another. */
static void* grown(const void* original, size_t size) {
  char* copy = (char*)arena + arena_used;
  arena_used += size + JUNK_BYTES;
  if (arena_used > sizeof arena) {
    abort();
  }
  memcpy(copy, original, *(const uint32_t*)original);
  memset(copy + size, 0xA5, JUNK_BYTES);
  *(uint32_t*)copy = (uint32_t)size + JUNK_BYTES;
  return copy;
}

/* Puts the entries after those that were grown last, and gives their new stride. */
static uint32_t append(const void* entries, uint32_t count, uint32_t stride, size_t size) {
  for (uint32_t i = 0; i < count; ++i) {
    grown((const char*)entries + (size_t)i * stride, size);
  }
  return (uint32_t)size + JUNK_BYTES;
}

static TenonStatus never_run(const TenonCall* call) { abort(); }
static TenonStatus never_check(const char* text, int64_t number) { abort(); }

static TenonStatus describe(int32_t index, TenonDeviceInfo* info) {
  const TenonStatus status = describe_base(index, info);
  info->dtypes |= TENON_DTYPE(LATER_DTYPE);
  info->numerics |= LATER_BIT;
  return status;
}

/* The unknown entries come first, where the host would prefer them. */
static void grow_kernels(TenonPlugin* plugin) {
  const TenonKernel later[] = {
      {TENON_KERNEL(TENON_FIRST_VENDOR_OP - 1, TENON_DTYPES_ALL, never_run)},
      {TENON_KERNEL(TENON_OP_ADD, TENON_DTYPE(LATER_DTYPE), never_run)},
      {TENON_KERNEL(TENON_OP_ADD, TENON_DTYPES_ALL, never_run), .layout = 99},
      {TENON_KERNEL(TENON_OP_ADD, TENON_DTYPES_ALL, never_run), .flags = LATER_BIT},
  };
  const TenonKernel* first = grown(later, sizeof *later);
  append(later + 1, 3, sizeof *later, sizeof *later);
  plugin->kernel_stride =
      append(plugin->kernels, plugin->kernel_count, plugin->kernel_stride, sizeof *later);
  plugin->kernel_count += 4;
  plugin->kernels = first;
}

static TenonExtension* grown_options(const TenonExtension* base) {
  static int64_t unused;
  const TenonOption later = {TENON_OPTION("later", 99, "0.5", "Of an unknown kind"),
                             .number = &unused, .check = never_check};
  TenonOptionTable* table = grown(base, sizeof *table);
  const TenonOption* first = grown(&later, sizeof later);
  table->option_stride =
      append(table->options, table->option_count++, table->option_stride, sizeof later);
  table->options = first;
  return &table->header;
}

static TenonExtension* grown_vendor_ops(const TenonExtension* base) {
  const TenonVendorOp later[] = {
      {TENON_VENDOR_OP(70000, "spelt(x; word: text) -> out", TENON_DTYPES_ALL)},
      {TENON_VENDOR_OP(70001, "flagged(x) -> out", TENON_DTYPES_ALL), .flags = LATER_BIT},
  };
  TenonVendorOpTable* table = grown(base, sizeof *table);
  const TenonVendorOp* first = grown(&later[0], sizeof *later);
  grown(&later[1], sizeof *later);
  table->op_stride = append(table->ops, table->op_count, table->op_stride, sizeof *later);
  table->op_count += 2;
  table->ops = first;
  return &table->header;
}

static const TenonExtension* grown_extension(const TenonExtension* base) {
  const char* name = base->name;
  TenonExtension* header =
      !strcmp(name, TENON_OPTIONS_NAME)      ? grown_options(base)
      : !strcmp(name, TENON_VENDOR_OPS_NAME) ? grown_vendor_ops(base)
      : !strcmp(name, TENON_COMPILE_NAME)    ? grown(base, sizeof(TenonCompileTable))
      : !strcmp(name, TENON_GRAPH_NAME)      ? grown(base, sizeof(TenonGraphTable))
                                             : grown(base, sizeof(TenonCollectivesTable));
  header->version = 99;
  return header;
}

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** made) {
  static const TenonExtension unknown = {sizeof unknown, 1, "tenon.later"};
  static const TenonExtension* extensions[MOST_EXTENSIONS + 2];
  void* library = dlopen(BASE_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) {
    return host->fail(TENON_FAILED, dlerror());
  }
  TenonStatus (*init)(const TenonHost*, const TenonPlugin**);
  *(void**)&init = dlsym(library, "tenon_plugin_init");
  const TenonPlugin* base;
  const TenonStatus status = init(host, &base);
  if (status != TENON_OK) {
    return status;
  }

  TenonPlugin* plugin = grown(base, sizeof *plugin);
  TenonDeviceTable* device = grown(base->device, sizeof *device);
  describe_base = device->describe;
  device->describe = describe;
  plugin->abi_minor = TENON_ABI_MINOR + 7;
  plugin->device = device;
  plugin->allocator = grown(base->allocator, sizeof(TenonAllocatorTable));
  grow_kernels(plugin);
  extensions[0] = grown(&unknown, sizeof unknown);
  for (int i = 0; i < MOST_EXTENSIONS && base->extensions[i] != NULL; ++i) {
    extensions[i + 1] = grown_extension(base->extensions[i]);
  }
  plugin->extensions = extensions;
  *made = plugin;
  return TENON_OK;
}
