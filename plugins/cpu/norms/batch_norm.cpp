// batch_norm, in training, inference and backward. Channels-first and channels-last operands are
// read where they are; any other goes through the workspace.
#include <cmath>

#include "base/threads.hpp"
#include "base/view.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "norms/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "norms/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

View with_channels_last(View view) {
  std::rotate(view.dims + 1, view.dims + 2, view.dims + view.rank);
  return view;
}

// The operands of x's shape as contiguous rows: each is one plane of one channel, or, where the
// channels are last, one element of every channel. The functions that walk them get `of(list)`,
// the vector of a list's entries that goes with the elements.
template <class T>
class Images {
 public:
  using W = Wide<T>;

  Images(const TenonCall& call, const View& x)
      : channels(x.dims[1].size),
        count(x.numel() / channels),
        call_(call),
        last_(channels > 1 && (count == x.dims[0].size || with_channels_last(x).is_contiguous())),
        length_(last_ ? channels : count / x.dims[0].size),
        rows_(x.numel() / length_) {}

  const T* input(int index) const {
    return reinterpret_cast<const T*>(
        contiguous(call_, arranged(*call_.inputs[index]), call_.dtype).data);
  }

  // The two sums of each channel's terms, which `terms(i, count, of, first, second)` sets.
  template <class Terms>
  std::vector<Sums> sums(const Terms& terms) const {
    std::vector<Sums> all(channels);
    if (!last_) {
      parallel_for(threads_for(channels, 2 * channels * count), channels,
                   [&](int, int64_t begin, int64_t end) { sum_planes(terms, begin, end, all); });
      return all;
    }
    const int threads = threads_for(rows_, 2 * channels * count);
    const ColumnSums<W> columns(call_, threads, channels);
    parallel_for(threads, rows_, [&](int thread, int64_t begin, int64_t end) {
      sum_columns(terms, columns, thread, begin, end);
    });
    for (int64_t c = 0; c < channels; ++c) {
      all[c] = columns.of(c);
    }
    return all;
  }

  // Writes `value(i, count, of)` to the first output.
  template <class Value>
  void write(const Value& value) const {
    const View target = arranged(*call_.outputs[0]);
    const View staged =
        target.is_contiguous()
            ? target
            : target.contiguous_at(workspace(call_, target.numel() * sizeof(T)), target.dtype);
    parallel_for(threads_for(rows_, 2 * channels * count), rows_,
                 [&](int, int64_t begin, int64_t end) {
                   write_rows(value, reinterpret_cast<T*>(staged.data), begin, end);
                 });
    if (staged.data != target.data) {
      copy(target, staged);
    }
  }

  const int64_t channels;
  const int64_t count;  // in each channel

 private:
  View arranged(const View& operand) const { return last_ ? with_channels_last(operand) : operand; }

  // These take their function by value, so that no store can seem to change what it captured.

  template <class Terms>
  HWY_FLATTEN void sum_planes(Terms terms, int64_t begin, int64_t end,
                              std::vector<Sums>& all) const {
    for (int64_t c = begin; c < end; ++c) {
      const auto of = [c](const W* list) { return Set(Tag<T>(), list[c]); };
      for (int64_t row = c; row < rows_; row += channels) {
        const int64_t start = row * length_;
        const Sums plane = row_sums<T>(length_, [&](int64_t i, auto n, auto& first, auto& second) {
          terms(start + i, n, of, first, second);
        });
        all[c].first += plane.first;
        all[c].second += plane.second;
      }
    }
  }

  template <class Terms>
  HWY_FLATTEN void sum_columns(Terms terms, const ColumnSums<W>& columns, int thread, int64_t begin,
                               int64_t end) const {
    const Tag<T> d;
    const int64_t length = length_;
    columns.add_rows(thread, begin, end, [&](int64_t row, const auto& add) {
      for_each_vector<T>(length, [&](int64_t c, auto n) {
        auto first = Zero(d);
        auto second = Zero(d);
        terms(row * length + c, n, [&](const W* list) { return load(d, list + c); }, first, second);
        add(c, first, second);
      });
    });
  }

  template <class Value>
  HWY_FLATTEN void write_rows(Value value, T* out, int64_t begin, int64_t end) const {
    const Tag<T> d;
    const int64_t length = length_;
    for (int64_t row = begin, channel = begin % channels; row < end; ++row) {
      const auto write_row = [&](const auto& entries) {
        for_each_vector<T>(length, [&](int64_t i, auto n) {
          const int64_t at = row * length + i;
          store(value(at, n, [&](const W* list) { return entries(list, i); }), out + at, n);
        });
      };
      if (last_) {
        write_row([&](const W* list, int64_t i) { return load(d, list + i); });
      } else {
        write_row([&](const W* list, int64_t) { return Set(d, list[channel]); });
      }
      channel = channel + 1 == channels ? 0 : channel + 1;
    }
  }

  const TenonCall& call_;
  bool last_;
  int64_t length_;
  int64_t rows_;
};

// One value for each channel, with room to be read in whole vectors.
template <class W>
std::vector<W> new_list(int64_t channels, W value = 0) {
  return std::vector<W>(round_up(channels, lanes<W>), value);
}

template <class W>
W& entry(const TenonTensor& list, int64_t c) {
  return data_of<W>(list)[c * list.dl.strides[0]];
}

template <class W>
std::vector<W> read_list(const TenonTensor* list, int64_t channels, W if_absent = 0) {
  std::vector<W> values = new_list(channels, if_absent);
  for (int64_t c = 0; list && c < channels; ++c) {
    values[c] = entry<W>(*list, c);
  }
  return values;
}

// The three ops have eps as their only attribute.
double rstd_of(const TenonCall& call, double variance) {
  return 1 / std::sqrt(variance + call.attrs[TENON_BATCH_NORM_EPS].as.f);
}

template <class T>
void forward(const TenonCall& call) {
  using W = Wide<T>;
  const Images<T> images(call, *call.inputs[0]);
  const T* x = images.input(0);
  const bool measures = call.op == TENON_OP_BATCH_NORM;
  std::vector<W> scale = read_list<W>(call.inputs[1], images.channels, 1);
  std::vector<W> shift = read_list<W>(call.inputs[2], images.channels);
  std::vector<W> centre = read_list<W>(measures ? nullptr : call.inputs[3], images.channels);
  const auto centred = [x, list = centre.data()](int64_t i, auto n, const auto& of) {
    return Sub(load(Tag<T>(), x + i, n), of(list));
  };
  const auto deviations = [&](int64_t i, auto n, const auto& of, auto& plain, auto& square) {
    plain = centred(i, n, of);
    square = Mul(plain, plain);
  };
  std::vector<Sums> sums;
  if (measures) {
    // Once about 0 for a rough mean, and once about that.
    sums = images.sums(deviations);
    for (int64_t c = 0; c < images.channels; ++c) {
      centre[c] = static_cast<W>(sums[c].first / images.count);
    }
    sums = images.sums(deviations);
  }
  for (int64_t c = 0; c < images.channels; ++c) {
    if (!measures) {
      scale[c] = static_cast<W>(scale[c] * rstd_of(call, entry<W>(*call.inputs[4], c)));
      continue;
    }
    const Deviations found(sums[c], images.count);
    entry<W>(*call.outputs[1], c) = static_cast<W>(centre[c] + found.mean);
    entry<W>(*call.outputs[2], c) = static_cast<W>(found.variance);
    scale[c] = static_cast<W>(scale[c] * rstd_of(call, found.variance));
    shift[c] = static_cast<W>(shift[c] - found.mean * scale[c]);
  }
  images.write(
      [centred, scales = scale.data(), shifts = shift.data()](int64_t i, auto n, const auto& of) {
        return MulAdd(centred(i, n, of), of(scales), of(shifts));
      });
}

template <class T>
void backward(const TenonCall& call) {
  using W = Wide<T>;
  const Images<T> images(call, *call.inputs[1]);
  const T* grad = images.input(0);
  const std::vector<W> mean = read_list<W>(call.inputs[3], images.channels);
  const auto centred = [x = images.input(1), list = mean.data()](int64_t i, auto n,
                                                                 const auto& of) {
    return Sub(load(Tag<T>(), x + i, n), of(list));
  };
  const std::vector<Sums> sums =
      images.sums([=](int64_t i, auto n, const auto& of, auto& plain, auto& product) {
        plain = load(Tag<T>(), grad + i, n);
        product = Mul(plain, centred(i, n, of));
      });
  std::vector<W> scale = read_list<W>(call.inputs[2], images.channels, 1);
  std::vector<W> shift = new_list<W>(images.channels);
  std::vector<W> tilt = new_list<W>(images.channels);
  for (int64_t c = 0; c < images.channels; ++c) {
    const double rstd = rstd_of(call, entry<W>(*call.inputs[4], c));
    entry<W>(*call.outputs[1], c) = static_cast<W>(sums[c].second * rstd);
    entry<W>(*call.outputs[2], c) = static_cast<W>(sums[c].first);
    scale[c] = static_cast<W>(scale[c] * rstd);
    shift[c] = static_cast<W>(sums[c].first / images.count);
    tilt[c] = static_cast<W>(sums[c].second * rstd * rstd / images.count);
  }
  images.write([grad, centred, scales = scale.data(), shifts = shift.data(), tilts = tilt.data()](
                   int64_t i, auto n, const auto& of) {
    const auto rest = Sub(load(Tag<T>(), grad + i, n), of(shifts));
    return Mul(NegMulAdd(centred(i, n, of), of(tilts), rest), of(scales));
  });
}

void run_batch_norm(const TenonCall& call) {
  with_dtype<floats>(call.dtype, [&]<class T>(T) {
    (call.op == TENON_OP_BATCH_NORM_BACKWARD ? backward<T> : forward<T>)(call);
  });
}

}  // namespace

void add_batch_norm_kernels(KernelList& kernels) {
  for (const uint32_t op :
       {TENON_OP_BATCH_NORM, TENON_OP_BATCH_NORM_INFERENCE, TENON_OP_BATCH_NORM_BACKWARD}) {
    add_kernel(kernels, op, floats, guarded<run_batch_norm>);
  }
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_batch_norm_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_batch_norm_kernels)(kernels);
}
#endif
