#include "compile/routines.hpp"

#include <cmath>

#include "simd/tile.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compile/routines.cpp"
#include <hwy/foreach_target.h>

#include "simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

template <class Op, class V>
HWY_FLATTEN Raw<V> on_registers(Raw<V> a, Raw<V> b) {
  return Op()(V{a}, V{b}).raw;
}

template <class Op>
void add_routine(Routine* table, uint32_t op, Op) {
  table[routine_index(op, TENON_FLOAT32)] = reinterpret_cast<Routine>(on_registers<Op, Floats>);
  table[routine_index(op, TENON_FLOAT64)] = reinterpret_cast<Routine>(on_registers<Op, Doubles>);
}

template <class V>
V remainders(V a, V b) {
  for (int i = 0; i < lanes<hn::TFromV<V>>; ++i) {
    a.raw[i] = std::fmod(a.raw[i], b.raw[i]);
  }
  return a;
}

}  // namespace

const Routine* list_routines() {
  static Routine table[routine_index(TENON_OP_SIGMOID + 1, TENON_FLOAT32)];
  table[0] = reinterpret_cast<Routine>(move_tile);
  add_routine(table, TENON_OP_EXP, [](auto x, auto) { return exp(x); });
  add_routine(table, TENON_OP_LOG, [](auto x, auto) { return log(x); });
  add_routine(table, TENON_OP_TANH, [](auto x, auto) { return tanh(x); });
  add_routine(table, TENON_OP_ERF, [](auto x, auto) { return erf(x); });
  add_routine(table, TENON_OP_SIGMOID, [](auto x, auto) { return sigmoid(x); });
  add_routine(table, TENON_OP_EXPM1, [](auto x, auto) { return sleef::expm1(x); });
  add_routine(table, TENON_OP_LOG1P, [](auto x, auto) { return log1p(x); });
  add_routine(table, TENON_OP_SIN, [](auto x, auto) { return sin(x); });
  add_routine(table, TENON_OP_COS, [](auto x, auto) { return cos(x); });
  add_routine(table, TENON_OP_ERFC, [](auto x, auto) { return sleef::erfc(x); });
  add_routine(table, TENON_OP_POW, [](auto a, auto b) { return pow(a, b); });
  add_routine(table, TENON_OP_ATAN2, [](auto a, auto b) { return sleef::atan2(a, b); });
  add_routine(table, TENON_OP_FMOD, [](auto a, auto b) { return remainders(a, b); });
  return table;
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const tenon_cpu::Routine* tenon_cpu::routines() {
  // Filled while the plugin loads, so that no fork finds another thread in the middle of it.
  static const Routine* const table = TENON_CPU_FOR_ISA(list_routines)();
  return table;
}
#endif
