// The primitives that work along one dimension. Floats are combined in double.
#include <tenon/sdk/arithmetic.hpp>

#include "compute.hpp"
#include "registers.hpp"

namespace tenon::simulation {
namespace {

template <class Body>
void with_widest_type(uint32_t dtype, Body body) {
  if (sdk::is_float(dtype)) {
    body(double{});
  } else {
    body(int64_t{});
  }
}

/// Calls `body(values, out)` with each line of the input, and the output's line.
template <class Body>
void for_each_input_line(const Launch& launch, Body body) {
  const int dim = launch.integer(0);
  with_widest_type(launch.dtype, [&]<class T>(T) {
    std::vector<T> values(launch.inputs[0].shape[dim]);
    sdk::for_each_line(std::array{launch.outputs[0], launch.inputs[0]}, dim,
                       [&](const auto& lines) {
                         read(lines[1], values.data());
                         body(values, lines[0]);
                       });
  });
}

template <class T>
void accumulate(std::vector<T>& values, int combiner) {
  T total = values[0];
  for (size_t i = 1; i < values.size(); ++i) {
    values[i] = total = sdk::combine(combiner, total, values[i]);
  }
}

}  // namespace

int64_t checked(int64_t index, int64_t size) {
  if (index < 0 || index >= size) {
    throw Failure(TENON_BAD_INDEX, "index " + std::to_string(index) +
                                       " is out of range for a dimension of size " +
                                       std::to_string(size));
  }
  return index;
}

void reduce(const Launch& launch) {
  for_each_input_line(launch, [&](auto& values, const Line& out) {
    accumulate(values, launch.integer(TENON_REDUCE_COMBINER));
    write(out, &values.back());
  });
}

void scan(const Launch& launch) {
  for_each_input_line(launch, [&](auto& values, const Line& out) {
    accumulate(values, launch.integer(TENON_SCAN_COMBINER));
    write(out, values.data());
  });
}

void argmax(const Launch& launch) {
  for_each_input_line(launch, []<class T>(const std::vector<T>& values, const Line& out) {
    out.at<int64_t>(0) = std::ranges::max_element(values, sdk::precedes<T>) - values.begin();
  });
}

void gather(const Launch& launch) {
  const std::array views{as_bits(launch.outputs[0]), as_bits(launch.inputs[0]), launch.inputs[1]};
  const int dim = launch.integer(TENON_GATHER_DIM);
  std::vector<int64_t> values(views[0].shape[dim]);
  sdk::for_each_line(views, dim, [&](const std::array<Line, 3>& lines) {
    const auto& [out, x, index] = lines;
    for (int64_t j = 0; j < index.size; ++j) {
      read(x.part(checked(index.at<int64_t>(j), x.size), 1), &values[j]);
    }
    write(out, values.data());
  });
}

void scatter(const Launch& launch) {
  const std::array views{launch.outputs[0], launch.inputs[0], launch.inputs[1], launch.inputs[2]};
  const int dim = launch.integer(TENON_SCATTER_DIM);
  const int combiner = launch.integer(TENON_SCATTER_COMBINER);
  with_widest_type(launch.dtype, [&]<class T>(T) {
    std::vector<T> totals(views[0].shape[dim]);
    std::vector<T> updates(views[3].shape[dim]);
    sdk::for_each_line(views, dim, [&](const std::array<Line, 4>& lines) {
      const auto& [out, base, index, source] = lines;
      read(base, totals.data());
      read(source, updates.data());
      for (int64_t j = 0; j < index.size; ++j) {
        T& total = totals[checked(index.at<int64_t>(j), base.size)];
        total = sdk::combine(combiner, total, updates[j]);
      }
      write(out, totals.data());
    });
  });
}

void sort(const Launch& launch) {
  const std::array views{launch.outputs[0], launch.outputs[1], launch.inputs[0]};
  const int dim = launch.integer(TENON_SORT_DIM);
  const bool descending = launch.integer(TENON_SORT_DESCENDING) != 0;
  with_widest_type(launch.dtype, [&]<class T>(T) {
    auto* order = static_cast<int64_t*>(launch.workspace);
    auto* keys = reinterpret_cast<T*>(order + views[0].shape[dim]);
    const auto before = [&](int64_t i, int64_t j) {
      const bool less = sdk::precedes(keys[i], keys[j]);
      return less == sdk::precedes(keys[j], keys[i]) ? i < j : less != descending;
    };
    sdk::for_each_line(views, dim, [&](const std::array<Line, 3>& lines) {
      const auto& [values, indices, x] = lines;
      read(x, keys);
      std::generate_n(order, x.size, [next = int64_t{0}]() mutable { return next++; });
      std::sort(order, order + x.size, before);
      write(indices, order);
      for (int64_t i = 0; i < x.size; ++i) {
        write(values.part(i, 1), &keys[order[i]]);
      }
    });
  });
}

}  // namespace tenon::simulation
