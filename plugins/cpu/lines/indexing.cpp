// gather and scatter. Every index is checked before it is used.
#include <atomic>
#include <cstdio>
#include <cstring>

#include "kernels.hpp"
#include "lines/combiners.hpp"
#include "lines/lines.hpp"

namespace tenon_cpu {
namespace {

// A panel of indices, of the elements that go with them one to one, and of the table whose lines
// they index. Each is [line, position].
struct Indexed {
  View indices;
  View elements;
  View table;
};

// Gives the first index that is out of range, or null.
using IndexedFunction = const int64_t* (*)(const Indexed& panel, bool by_rows);

struct Fetch {
  template <class T>
  void operator()(T& out, T x) const {
    out = narrow<T>(widen(x));
  }
};

template <class Element, class Entry, class Visit>
void visit_row(Element* elements, Entry* entries, int64_t size, const Visit& visit) {
  if constexpr (std::is_same_v<Visit, Fetch> && !std::is_same_v<Element, Bool>) {
    std::memcpy(elements, entries, size * sizeof(Element));
  } else {
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) {
      visit(elements[i], entries[i]);
    }
  }
}

// Calls `visit(element, table_entry)` for each index, in order along every line.
template <class Element, class Entry, class Visit>
const int64_t* visit_indexed(const Indexed& panel, bool by_rows, const Visit& visit) {
  const int64_t* indices = reinterpret_cast<const int64_t*>(panel.indices.data);
  Element* elements = reinterpret_cast<Element*>(panel.elements.data);
  Entry* table = reinterpret_cast<Entry*>(panel.table.data);
  const int64_t limit = panel.table.dims[1].size;
  const int64_t entry_step = panel.table.dims[1].stride;
  const int inner = by_rows ? 0 : 1;
  const int64_t size = panel.indices.dims[inner].size;
  const int64_t index_step = panel.indices.dims[inner].stride;
  const int64_t element_step = panel.elements.dims[inner].stride;
  const int64_t line_step = by_rows ? panel.table.dims[0].stride : 0;
  const auto in_range = [limit](int64_t i) { return uint64_t(i) < uint64_t(limit); };

  for (int64_t k = 0; k < panel.indices.dims[1 - inner].size; ++k) {
    const int64_t* index = indices + k * panel.indices.dims[1 - inner].stride;
    Element* element = elements + k * panel.elements.dims[1 - inner].stride;
    Entry* line = table + (by_rows ? 0 : k * panel.table.dims[0].stride);
    if (index_step == 0 && element_step == 1 && line_step == 1 && in_range(*index)) {
      Entry* row = line + *index * entry_step;  // a whole row for one index, as in an embedding
      visit_row(element, row, size, visit);
      continue;
    }
    if (index_step == 1 && element_step == 1 && line_step == 0 && entry_step == 1) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < size; ++i) {
        const int64_t position = index[i];
        if (!in_range(position)) {
          return index + i;
        }
        visit(element[i], line[position]);
      }
      continue;
    }
    for (int64_t i = 0; i < size; ++i) {
      const int64_t position = index[i * index_step];
      if (!in_range(position)) {
        return index + i * index_step;
      }
      visit(element[i * element_step], line[i * line_step + position * entry_step]);
    }
  }
  return nullptr;
}

// Moving elements needs only their size, except that a bool becomes 0 or 1.
template <class T>
using Bits = std::conditional_t<std::is_same_v<T, Bool>, Bool, hwy::UnsignedFromSize<sizeof(T)>>;

template <class T>
const int64_t* gather_panel(const Indexed& panel, bool by_rows) {
  return visit_indexed<T, T>(panel, by_rows, Fetch());
}

template <int combiner, class Source, class Entry>
const int64_t* scatter_panel(const Indexed& panel, bool by_rows) {
  return visit_indexed<Source, Entry>(panel, by_rows, [](Source x, Entry& entry) {
    entry = narrow<Entry>(combine<combiner>(widen(entry), widen(x)));
  });
}

// Collects a bad index from any thread.
class IndexCheck {
 public:
  void note(const int64_t* bad) {
    if (bad != nullptr) {
      bad_ = bad;
    }
  }

  void report(int64_t dim, int64_t size) const {
    if (const int64_t* bad = bad_) {
      char message[128];
      std::snprintf(message, sizeof message,
                    "index %ld is out of range for dimension %ld of size %ld", *bad, dim, size);
      fail(TENON_BAD_INDEX, message);
    }
  }

 private:
  std::atomic<const int64_t*> bad_ = nullptr;
};

constexpr int64_t cost_per_index = 8;

void run_gather(const TenonCall& call) {
  const TenonTensor& x = *call.inputs[0];
  const TenonTensor& index = *call.inputs[1];
  const TenonTensor& output = *call.outputs[0];
  const int64_t dim = call.attrs[TENON_GATHER_DIM].as.i;
  IndexedFunction gather = nullptr;
  with_dtype(call.dtype, [&]<class T>(T) { gather = gather_panel<Bits<T>>; });

  const Lines lines({&output, &index, &x}, dim);
  const int64_t length = lines.along.size;
  const bool by_rows = lines.by_rows();
  IndexCheck check;
  // Threads share the lines; if there is only one panel, they share its length instead.
  const Panels panels(lines, by_rows ? 4096 : 1, INT64_MAX, length * cost_per_index);
  panels.for_each([&](int, const Panel& panel) {
    const int threads =
        panels.threads() > 1 ? 1 : threads_for(length, panel.width * length * cost_per_index);
    parallel_for(threads, length, [&](int, int64_t begin, int64_t end) {
      check.note(gather({lines.view(index, 1, panel, length).slice(1, begin, end - begin),
                         lines.view(output, 0, panel, length).slice(1, begin, end - begin),
                         lines.view(x, 2, panel, x.dl.shape[dim])},
                        by_rows));
    });
  });
  check.report(dim, x.dl.shape[dim]);
}

// One thread owns each line and takes its indices in order, which makes the result deterministic.
void run_scatter(const TenonCall& call) {
  const TenonTensor& base = *call.inputs[0];
  const TenonTensor& index = *call.inputs[1];
  const TenonTensor& source = *call.inputs[2];
  const TenonTensor& output = *call.outputs[0];
  const int64_t dim = call.attrs[TENON_SCATTER_DIM].as.i;
  const int64_t combiner = call.attrs[TENON_SCATTER_COMBINER].as.i;

  IndexedFunction scatter = nullptr;
  bool widens = false;  // 16-bit floats accumulate in a float32 copy of the panel
  if (combiner == TENON_COMBINE_REPLACE) {
    with_dtype(call.dtype, [&]<class T>(T) {
      scatter = scatter_panel<TENON_COMBINE_REPLACE, Bits<T>, Bits<T>>;
    });
  } else {
    with_combiner(call.dtype, combiner, [&]<class T>(T, auto constant) {
      scatter = scatter_panel<constant, T, std::conditional_t<is_half<T>, float, T>>;
      widens = is_half<T>;
    });
  }
  if (scatter == nullptr) {
    fail(TENON_FAILED, "bool can be scattered only with MAX, MIN and REPLACE");
  }

  const Lines lines({&output, &index, &source, &base}, dim);
  const int64_t size = lines.along.size;
  const int64_t count = index.dl.shape[dim];
  const bool by_rows = lines.by_rows();
  const bool copies_base = tenon_data(&base) != tenon_data(&output) || call.dtype == TENON_BOOL;
  // A panel should still be in cache when its indices arrive.
  const int64_t max_width = by_rows ? (widens ? 64 : 1024) : std::max<int64_t>(8192 / size, 1);
  const Panels panels(lines, by_rows ? 32 : 1, max_width, size + count * cost_per_index);
  const Scratch scratch(call, panels.threads(), widens ? panels.width() * size * sizeof(float) : 0);

  IndexCheck check;
  panels.for_each([&](int thread, const Panel& panel) {
    const View target = lines.view(output, 0, panel, size);
    const View table =
        !widens ? target
                : View(scratch.of(thread), TENON_FLOAT32,
                       {{panel.width, by_rows ? 1 : size}, {size, by_rows ? panel.width : 1}});
    if (copies_base || widens) {
      copy(table, lines.view(base, 3, panel, size));
    }
    check.note(scatter(
        {lines.view(index, 1, panel, count), lines.view(source, 2, panel, count), table}, by_rows));
    if (widens) {
      copy(target, table);
    }
  });
  check.report(dim, size);
}

}  // namespace

void add_indexing_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_GATHER, all_dtypes, guarded<run_gather>);
  add_kernel(kernels, TENON_OP_SCATTER, all_dtypes, guarded<run_scatter>, TENON_KERNEL_IN_PLACE);
}

}  // namespace tenon_cpu
