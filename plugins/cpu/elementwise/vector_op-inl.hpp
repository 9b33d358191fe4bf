// Turns a function of vectors into an elementwise kernel.
#if defined(TENON_CPU_VECTOR_OP_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_VECTOR_OP_INL
#undef TENON_CPU_VECTOR_OP_INL
#else
#define TENON_CPU_VECTOR_OP_INL
#endif

#include <utility>

#include "elementwise/elementwise.hpp"
#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {

// One row of an input. An element that repeats is read from a vector's worth of copies, so that a
// single loop serves every mix of rows and broadcast values.
template <class D, class T>
class InputRow {
 public:
  HWY_INLINE InputRow(const Block& block, int operand, int64_t row, T* copies)
      : data_(block.row<T>(operand, row)), index_mask_(-1) {
    if (block.operands[operand].repeats) {
      using Bits = hwy::UnsignedFromSize<sizeof(T)>;
      const hn::Rebind<Bits, D> bits;
      StoreU(Set(bits, *reinterpret_cast<const Bits*>(data_)), bits,
             reinterpret_cast<Bits*>(copies));
      data_ = copies;
      index_mask_ = 0;
    }
  }

  const T* at(int64_t index) const { return data_ + (index & index_mask_); }

 private:
  const T* data_;
  int64_t index_mask_;
};

// Applies `Op` to vectors of Wide<T>, which it loads from `In...` and stores as `Out`.
template <class Op, class T, class Out, class... In, size_t... k>
HWY_INLINE void map_rows(const Block& block, std::index_sequence<k...>) {
  const Tag<T> d;
  alignas(64) std::byte copies[sizeof...(In)][HWY_MAX_BYTES];
  for (int64_t row = 0; row < block.rows; ++row) {
    Out* out = block.row<Out>(0, row);
    const auto map_row = [&](const auto... in) {
      write_vectors<T>(out, block.columns, block.streams,
                       [&](int64_t i, auto count) { return Op()(load(d, in.at(i), count)...); });
    };
    map_row(InputRow<Tag<T>, In>(block, k + 1, row, reinterpret_cast<In*>(copies[k]))...);
  }
}

template <class Op, class T, class Out, class... In>
HWY_FLATTEN bool vector_block(const Block& block) {
  map_rows<Op, T, Out, In...>(block, std::index_sequence_for<In...>());
  return true;
}

template <class T>
using Same = T;

// For an op that gives the same bits whether integers are signed or not: less code to compile.
template <class T>
using Signless = std::conditional_t<std::is_same_v<T, int8_t>, uint8_t, T>;

template <TenonDTypes dtypes, class Op>
void add_unary(KernelList& kernels, uint32_t op, Op, int cost = 1) {
  static ElementwiseOp table{cost};
  for_each_dtype<dtypes>(
      []<class T>(T) { table.functions[dtype_of<T>] = vector_block<Op, T, T, T>; });
  add_elementwise(kernels, op, 1, table);
}

template <TenonDTypes dtypes, template <class> class As = Same, class Op>
void add_binary(KernelList& kernels, uint32_t op, Op, int cost = 1) {
  static ElementwiseOp table{cost};
  for_each_dtype<dtypes>([]<class T>(T) {
    table.functions[dtype_of<T>] = vector_block<Op, As<T>, As<T>, As<T>, As<T>>;
  });
  add_elementwise(kernels, op, 2, table);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
