// Devices that declare a generator of their own: a good one, and some that are not random enough.
#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

void own_generator(uint64_t (*word)(uint64_t seed, uint64_t block, uint64_t lane, int64_t count)) {
  declare(TENON_NUMERICS_OWN_GENERATOR);
  wrap(TENON_OP_RANDOM_BITS, [=](Call call, Run /*right*/) -> TenonStatus {
    const Elements result = out(call);
    const uint64_t offset = call.attrs[TENON_RANDOM_BITS_OFFSET].as.i;
    for (int64_t i = 0; i < result.size; ++i) {
      result.set_integer(i, static_cast<int32_t>(word(call.attrs[TENON_RANDOM_BITS_SEED].as.i,
                                                      offset + i / 4, i % 4, result.size)));
    }
    return TENON_OK;
  });
}

uint64_t good_word(uint64_t seed, uint64_t block, uint64_t lane, int64_t /*count*/) {
  return scrambled(scrambled(scrambled(seed + 0x9e3779b97f4a7c15) ^ block) + lane);
}

const Registration generator_faults = {
    {.name = "declared_generator",
     .flags = "--op random_bits",
     .kind = Kind::correct,
     .install = [] { own_generator(good_word); }},
    {.name = "generator_of_31_bits",
     .flags = "--op random_bits",
     .message = "bit 31 of the words",
     .install =
         [] {
           own_generator([](uint64_t seed, uint64_t block, uint64_t lane, int64_t) {
             return good_word(seed, block, lane, 0) >> 33;
           });
         }},
    {.name = "generator_is_linear",
     .flags = "--op random_bits",
     .message = "statistics",
     .install =
         [] {
           own_generator([](uint64_t seed, uint64_t block, uint64_t lane, int64_t) {
             return (scrambled(seed) + 4 * block + lane) * 0x9e3779b97f4a7c15 >> 32;
           });
         }},
    {.name = "generator_adds_seed_to_offset",
     .flags = "--op random_bits",
     .message = "next seed",
     .install =
         [] {
           own_generator([](uint64_t seed, uint64_t block, uint64_t lane, int64_t) {
             return good_word(0, seed + block, lane, 0);
           });
         }},
    {.name = "generator_depends_on_length",
     .flags = "--op random_bits",
     .message = "KERNEL-1",
     .install =
         [] {
           own_generator([](uint64_t seed, uint64_t block, uint64_t lane, int64_t count) {
             return good_word(seed ^ count, block, lane, 0);
           });
         }},
};

}  // namespace
}  // namespace tenon::faults
