// Ops without inputs.
#include "kernels.hpp"
#include "walk.hpp"

namespace tenon::reference {
namespace {

// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
std::array<uint32_t, 4> philox(uint64_t seed, uint64_t counter) {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  const auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  std::array<uint32_t, 2> key{low(seed), high(seed)};
  std::array<uint32_t, 4> x{low(counter), high(counter), 0, 0};
  for (int round = 0; round < 10; ++round) {
    const uint64_t p = uint64_t{0xD2511F53} * x[0];
    const uint64_t q = uint64_t{0xCD9E8D57} * x[2];
    x = {high(q) ^ x[1] ^ key[0], low(q), high(p) ^ x[3] ^ key[1], low(p)};
    key[0] += 0x9E3779B9;
    key[1] += 0xBB67AE85;
  }
  return x;
}

}  // namespace

TenonStatus fill(const TenonCall& call) {
  const TenonAttr& attr = call.attrs[TENON_FILL_VALUE];
  const Real value = attr.kind == TENON_ATTR_FLOAT ? Real(attr.as.f) : Real(attr.as.i);
  for (Walk walk({call.outputs[0]}); !walk.done(); walk.next()) {
    walk[0].set(value);
  }
  return TENON_OK;
}

TenonStatus iota(const TenonCall& call) {
  uint64_t i = 0;
  for (Walk walk({call.outputs[0]}); !walk.done(); walk.next()) {
    walk[0].set_integer(i++);
  }
  return TENON_OK;
}

TenonStatus random_bits(const TenonCall& call) {
  const uint64_t seed = call.attrs[TENON_RANDOM_BITS_SEED].as.i;
  uint64_t counter = call.attrs[TENON_RANDOM_BITS_OFFSET].as.i;
  for (Walk walk({call.outputs[0]}); !walk.done();) {
    const std::array<uint32_t, 4> words = philox(seed, counter++);
    for (int i = 0; i < 4 && !walk.done(); ++i, walk.next()) {
      walk[0].set_integer(words[i]);
    }
  }
  return TENON_OK;
}

}  // namespace tenon::reference
