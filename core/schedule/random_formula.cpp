#include "schedule/random_formula.hpp"

#include <tenon/ops.h>

#include <random>
#include <utility>

#include "dispatch/op.hpp"
#include "schedule/box.hpp"
#include "schedule/phases.hpp"
#include "schedule/value_bounds.hpp"

namespace tenon::detail {
namespace {

/// Each `try_` function adds something, or finds that it cannot. Only one number is drawn in any
/// expression whose order C++ leaves open.
class FormulaMaker {
 public:
  FormulaMaker(uint64_t seed, const FormulaChoices& choices) : bits_(seed), choices_(choices) {
    std::ranges::copy_if(kAllDTypes, std::back_inserter(dtypes_),
                         [&](DType dtype) { return takes(TENON_OP_COPY, dtype); });
    if (dtypes_.empty() || choices.max_arrays < 2 || choices.max_volume < 16) {
      fail<ValueError>("a random formula needs copy for some dtype, 2 arrays and 16 indices");
    }
    for (const Op* op : all_ops()) {
      if (op->has_kernels() && op->family == Family::elementwise && op->attrs.empty()) {
        ops_.push_back(op);
      }
    }
  }

  RandomFormula make() && {
    choose_box();
    main_ = one_in(2) && takes(TENON_OP_COPY, kFloat32) ? kFloat32 : pick(dtypes_);
    try_load(main_);
    const int64_t wanted = 3 + below(one_in(4) ? 40 : 14);
    for (int64_t tries = 0; tries < 20 * wanted && std::ssize(terms_) < wanted; ++tries) {
      try_term();
    }
    for (int tries = 0; tries < 8 && formula_.reduced != 0 && !reduces_; ++tries) {
      try_reduce(recent());
    }
    formula_.reduced = reduces_ ? formula_.reduced : 0;
    // The last terms that nothing uses, and now and then one that something does.
    for (auto t = static_cast<int32_t>(terms_.size()); t-- > 0 && formula_.stores.size() < 5;) {
      if (!terms_[t].used || one_in(12)) {
        try_store(t);
      }
    }
    for (size_t a = 0; a < formula_.arrays.size(); ++a) {
      sample_.arrays[a].shape = {formula_.arrays[a].length};
    }
    return std::move(sample_);
  }

 private:
  struct Known {
    ValueBounds bounds;
    bool varies = false;
    bool used = false;
    /// For a load: a store may have its position.
    bool replaceable = false;
  };

  int64_t below(int64_t count) { return static_cast<int64_t>(bits_() % count); }
  bool one_in(int64_t count) { return below(count) == 0; }
  template <class List>
  typename List::value_type pick(const List& list) {
    return list[below(std::ssize(list))];
  }
  bool takes(uint32_t op, DType dtype) const {
    return !choices_.supports || choices_.supports(op, dtype);
  }
  bool is_reduced(size_t d) const { return (formula_.reduced >> d & 1) != 0; }

  Dims shuffled_dims() {
    Dims order;
    for (int64_t d = 0; d < std::ssize(formula_.sizes); ++d) {
      order.insert(below(d + 1), d);
    }
    return order;
  }

  void choose_box() {
    constexpr std::array kSizes = {2,  2,  3,  3,  4,  5,  7,  8,   9,   15,  16,  17,
                                   31, 32, 33, 63, 64, 65, 96, 127, 128, 129, 256, 257};
    int64_t room = choices_.max_volume;
    for (int64_t left = pick(std::array{0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4}); left > 0;
         --left) {
      const int64_t most = room >> (left - 1);
      int64_t size = one_in(6) ? most - below(std::min<int64_t>(most - 1, 4)) : pick(kSizes);
      while (size > most) {
        size = pick(kSizes);
      }
      room /= size;
      formula_.sizes.insert(below(std::ssize(formula_.sizes) + 1), size);
    }
    order_ = shuffled_dims();
    if (!formula_.sizes.empty() && !one_in(3)) {
      formula_.reduced = static_cast<uint32_t>(1 + below((1 << formula_.sizes.size()) - 1));
    }
    untidiness_ = pick(std::array{2, 5, 1000});
  }

  /// With no two indices at one element, but for the dimensions in `broadcast`. It starts at 0.
  Formula::Position layout(uint32_t broadcast) {
    const Dims order = one_in(untidiness_) ? shuffled_dims() : order_;
    const bool odd = one_in(untidiness_);
    Formula::Position at{0, Dims(order.size(), 0)};
    int64_t stride = odd && one_in(3) ? 2 + below(2) : 1;
    for (const int64_t d : order) {
      if ((broadcast >> d & 1) == 0) {
        at.strides[d] = odd && one_in(3) ? -stride : stride;
        stride = stride * formula_.sizes[d] + (odd && one_in(2) ? below(5) : 0);
      }
    }
    at.offset = -reach(formula_.sizes, at.strides).low;
    return at;
  }

  Scalar element_within(const ValueBounds& bounds) {
    if (bounds.magnitude() > 256) {
      return static_cast<int64_t>(bits_());
    }
    const double steps = std::ldexp(bounds.high - bounds.low, bounds.fraction_bits);
    return bounds.low + std::ldexp(below(std::llround(steps) + 1), -bounds.fraction_bits);
  }

  ValueBounds domain_for(DType dtype) {
    if (is_floating_point(dtype)) {
      return {dtype, one_in(2) ? -2 : 0.25, 2, 0, 4};
    }
    return dtype == kBool || one_in(2) ? whole_range(dtype)
                                       : ValueBounds{dtype, dtype == kUInt8 ? 0.0 : -9.0, 9};
  }

  /// Gives the position elements of its own, in a new array or at the end of one. -1 if none is
  /// left.
  int32_t place(Formula::Position& at, const ValueBounds& bounds, size_t max_arrays) {
    std::vector<Formula::Array>& arrays = formula_.arrays;
    auto array = std::ranges::find(arrays, bounds.dtype, &Formula::Array::dtype) - arrays.begin();
    if (arrays.size() < max_arrays && (array == std::ssize(arrays) || !one_in(8))) {
      array = std::ssize(arrays);
      arrays.push_back({bounds.dtype, 0});
      sample_.arrays.emplace_back(bounds.dtype, std::vector<int64_t>{0});
      sample_.tolerances.push_back(0);
    } else if (array == std::ssize(arrays)) {
      return -1;
    }
    const int64_t start = arrays[array].length;
    at.offset += start + (one_in(untidiness_) ? below(9) : 0);
    arrays[array].length = at.offset + reach(formula_.sizes, at.strides).high + 1 + below(3);
    HostArray& data = sample_.arrays[array];
    data.bytes.resize(arrays[array].length * element_size(bounds.dtype));
    for (int64_t i = start; i < arrays[array].length; ++i) {
      data.set(i, element_within(bounds));
      if (bounds.dtype == kBool && data.bytes[i] != std::byte{0}) {
        data.bytes[i] = pick(std::array{std::byte{1}, std::byte{2}, std::byte{255}});
      }
    }
    return static_cast<int32_t>(array);
  }

  int32_t add(const Formula::Term& term, Known known) {
    for (const int32_t arg : term.args) {
      if (arg >= 0) {
        terms_[arg].used = true;
        known.varies = known.varies || (terms_[arg].varies && term.kind != Formula::Kind::reduce);
      }
    }
    formula_.terms.push_back(term);
    terms_.push_back(known);
    return static_cast<int32_t>(terms_.size() - 1);
  }

  int32_t recent() {
    const int64_t count = std::ssize(terms_);
    return static_cast<int32_t>(count - 1 - below(one_in(3) ? count : std::min<int64_t>(count, 2)));
  }

  int32_t try_load(DType dtype) {
    const int64_t kind = terms_.empty() ? 0 : below(8);
    const auto broadcast = kind < 4   ? 0
                           : kind < 5 ? formula_.reduced
                                      : static_cast<uint32_t>(below(1 << formula_.sizes.size()));
    Formula::Position at = layout(broadcast);
    if (kind == 7) {  // sliding windows
      at.offset = 0;
      std::ranges::generate(at.strides, [&] { return below(3); });
    }
    const ValueBounds bounds = domain_for(dtype);
    const int32_t array = place(at, bounds, choices_.max_arrays - 1);
    return array < 0 ? -1
                     : add({.kind = Formula::Kind::load, .dtype = dtype, .array = array, .at = at},
                           {bounds, varies_in_reduced(formula_, at), false, kind < 5});
  }

  int32_t try_apply(uint32_t op, DType dtype, const std::vector<int32_t>& args) {
    Formula::Term term{.kind = Formula::Kind::apply, .dtype = dtype, .op = op};
    std::vector<ValueBounds> bounds;
    for (const int32_t arg : args) {
      if (arg < 0) {
        return -1;
      }
      term.args[bounds.size()] = arg;
      bounds.push_back(terms_[arg].bounds);
    }
    const auto result = bounds_of_apply(op, dtype, bounds);
    return result && takes(TENON_OP_COPY, dtype) ? add(term, {*result}) : -1;
  }

  int32_t try_convert(int32_t term, DType to) {
    if (term < 0 || terms_[term].bounds.dtype == to) {
      return term;
    }
    const DType from = terms_[term].bounds.dtype;
    const bool direct = (!is_half(from) && !is_half(to)) || from == kFloat32 || to == kFloat32;
    return try_apply(TENON_OP_COPY, to, {direct ? term : try_convert(term, kFloat32)});
  }

  int32_t try_operand(DType dtype) {
    const int64_t kind = below(8);
    if (kind == 0) {
      ValueBounds bounds = domain_for(dtype);
      const Scalar value = rounded_to(element_within(bounds), dtype);
      bounds.low = bounds.high = value.real();
      return add({.dtype = dtype, .value = value}, {bounds});
    }
    if (kind < 3) {
      return try_convert(try_load(one_in(4)        ? pick(dtypes_)
                                  : is_half(main_) ? main_
                                                   : dtype),
                         dtype);
    }
    return try_convert(static_cast<int32_t>(below(std::ssize(terms_))), dtype);
  }

  int32_t try_position() {
    const DType dtype = one_in(2) ? kInt32 : kInt64;
    Formula::Position at = layout(static_cast<uint32_t>(below(1 << formula_.sizes.size())));
    if (dtype == kInt64 && one_in(3)) {
      std::ranges::for_each(at.strides, [](int64_t& stride) { stride *= (int64_t{1} << 32) + 1; });
    }
    at.offset -= below(4);
    const Reach range = reach(formula_.sizes, at.strides);
    const ValueBounds bounds{dtype, static_cast<double>(at.offset + range.low),
                             static_cast<double>(at.offset + range.high)};
    return takes(TENON_OP_COPY, dtype)
               ? add({.kind = Formula::Kind::position, .dtype = dtype, .at = at},
                     {bounds, varies_in_reduced(formula_, at)})
               : -1;
  }

  void try_reduce(int32_t term) {
    term = try_convert(term, widened(terms_[term].bounds.dtype));
    int64_t count = 1;
    for (size_t d = 0; d < formula_.sizes.size(); ++d) {
      count *= is_reduced(d) ? formula_.sizes[d] : 1;
    }
    const auto combiner = static_cast<uint32_t>(one_in(3) ? TENON_COMBINE_SUM : below(4));
    if (const auto bounds =
            term < 0 ? std::nullopt : bounds_of_reduce(combiner, terms_[term].bounds, count)) {
      add({Formula::Kind::reduce, bounds->dtype, combiner, {term, -1, -1}}, {*bounds});
      reduces_ = true;
    }
  }

  void try_term() {
    int32_t first = one_in(25) ? try_position() : recent();
    if (first < 0) {
      return;
    }
    if (formula_.reduced != 0 && one_in(terms_[first].varies ? 4 : 40)) {
      return try_reduce(first);
    }
    DType t = widened(terms_[first].bounds.dtype);
    t = t != widened(main_) && one_in(2) ? widened(main_) : t;
    const Op& op = *(one_in(3) ? find_op(TENON_OP_ADD + below(3)) : pick(ops_));
    if (op.id == TENON_OP_COPY) {
      try_convert(first, pick(dtypes_));
    } else if (contains(op.dtypes, t) && takes(op.id, t) && takes(TENON_OP_COPY, t)) {
      std::vector<int32_t> args = {try_convert(first, t)};
      if (op.inputs.size() > 1) {
        const int32_t second = try_operand(t);
        args.insert(args.begin() + below(2), second);
      }
      if (op.id == TENON_OP_WHERE && takes(TENON_OP_COPY, kBool)) {
        args.insert(args.begin(), try_operand(kBool));
      }
      if (args.size() == op.inputs.size()) {
        try_apply(op.id, op.output_dtype(0, t), args);
      }
    }
  }

  void try_store(int32_t term) {
    if (const int32_t narrow = is_half(main_) ? try_convert(term, main_) : -1; narrow >= 0) {
      term = narrow;
    }
    const Known known = terms_[term];
    Formula::Store store{.term = term};
    const bool per_row = !known.varies && !one_in(6);
    for (size_t t = 0; t < terms_.size() && store.array < 0; ++t) {
      Known& load = terms_[t];
      const Formula::Position& at = formula_.terms[t].at;
      // Its strides are 0 nowhere, or else exactly in the reduced dimensions.
      if (load.replaceable && load.bounds.dtype == known.bounds.dtype &&
          (std::ranges::count(at.strides, 0) == 0 || (per_row && reduces_)) && one_in(3)) {
        store = {formula_.terms[t].array, at, term};
        load.replaceable = false;
      }
    }
    if (store.array < 0) {
      store.at = layout(per_row ? formula_.reduced : 0);
      store.array = place(store.at, domain_for(known.bounds.dtype), choices_.max_arrays);
    }
    if (store.array >= 0) {
      formula_.stores.push_back(store);
      double& tolerance = sample_.tolerances[store.array];
      tolerance = std::max(tolerance, known.bounds.error);
    }
  }

  std::mt19937_64 bits_;
  const FormulaChoices& choices_;
  std::vector<DType> dtypes_;
  std::vector<const Op*> ops_;
  RandomFormula sample_;
  Formula& formula_ = sample_.formula;
  std::vector<Known> terms_;
  /// The dtype of most terms, and the order of most layouts, innermost first.
  DType main_ = kFloat32;
  Dims order_;
  /// One in this many layouts has another order, gaps, negative strides or an offset.
  int64_t untidiness_ = 1;
  bool reduces_ = false;
};

}  // namespace

RandomFormula random_formula(uint64_t seed, const FormulaChoices& choices) {
  return FormulaMaker(seed, choices).make();
}

}  // namespace tenon::detail
