/* The extension "tenon.options": settings that users pass to a plugin, by TENON_OPTIONS or from a
 * program. The host parses and checks the values, lists them, and records them in reports.
 *
 *   static int64_t lanes;
 *   static const TenonOption options[] = {
 *       {TENON_OPTION("lanes", TENON_OPTION_INT, "8", "How many lanes a kernel uses"),
 *        .number = &lanes, .least = 1, .most = 32},
 *   };
 *   static const TenonOptionTable table = {TENON_OPTION_TABLE(options)};
 *   static const TenonExtension* const extensions[] = {&table.header, NULL};
 *
 * OPTION-1  The host stores every option's value after `tenon_plugin_init`, and perhaps again, on
 *           one thread at a time. From its first call of `count` or `describe` on, none changes, so
 *           the plugin reads them without a lock, and its devices may depend on them.
 * OPTION-2  A value is stored only if it suits the option's kind and `check` accepts it. A host
 *           that is older than a kind stores nothing, so give such a variable an initial value.
 */
#ifndef TENON_EXTENSIONS_OPTIONS_H
#define TENON_EXTENSIONS_OPTIONS_H

#include <tenon/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_OPTIONS_NAME "tenon.options"
#define TENON_OPTIONS_VERSION 1

/* TenonOption.kind: what a user may write, and the number that it gives. */
enum {
  TENON_OPTION_TEXT = 0,  /* anything; 0 */
  TENON_OPTION_FLAG = 1,  /* 0, 1, false or true; 0 or 1 */
  TENON_OPTION_INT = 2,   /* a whole number, in decimal; itself */
  TENON_OPTION_BYTES = 3, /* 0 or more, perhaps followed by K, M, G or T; that many bytes */
  TENON_OPTION_CHOICE = 4 /* one of `choices`; its position, from 0 */
};

typedef struct TenonOption {
  uint32_t struct_size;
  uint32_t kind;
  /* Required. Lower-case letters, digits and `_`, a letter first. */
  const char* name;
  /* Required. As a user would write it. */
  const char* default_value;
  /* Required. One line. */
  const char* help;

  /* Where the host stores the value: at least one is required. The text is valid until the process
   * ends. */
  int64_t* number;
  const char** text;

  /* The range of an INT or of BYTES, both ends included. Both 0: any. */
  int64_t least;
  int64_t most;
  /* Required for a CHOICE: words with `|` between them. */
  const char* choices;
  /* Refuses a value, with a message that says what is expected (ABI-3). It changes nothing, and
   * leaves the hardware alone. */
  TenonStatus (*check)(const char* text, int64_t number);
} TenonOption;

typedef struct TenonOptionTable {
  TenonExtension header;
  uint32_t option_stride; /* sizeof(TenonOption) */
  uint32_t option_count;
  const TenonOption* options;
} TenonOptionTable;

#define TENON_OPTION(option_name, option_kind, default_text, help_text)             \
  .struct_size = sizeof(TenonOption), .kind = (option_kind), .name = (option_name), \
  .default_value = (default_text), .help = (help_text)
/* `array` is an array, not a pointer. */
#define TENON_OPTION_TABLE(array)                                                            \
  .header = {sizeof(TenonOptionTable), TENON_OPTIONS_VERSION, TENON_OPTIONS_NAME},           \
  .option_stride = sizeof(TenonOption), .option_count = sizeof(array) / sizeof(TenonOption), \
  .options = (array)

#ifdef __cplusplus
}
#endif

#endif /* TENON_EXTENSIONS_OPTIONS_H */
