#include "options.hpp"

namespace tenon::sim {

Options options;

constexpr TenonOption kOptions[] = {
    {TENON_OPTION("memory", TENON_OPTION_BYTES, "4G", "Each device's memory"),
     .number = &options.memory, .least = 1, .most = int64_t{1} << 40},
    {TENON_OPTION("delay", TENON_OPTION_INT, "0",
                  "Above 0, the seed of short sleeps in the streams, which expose missing waits"),
     .number = &options.delay, .most = INT64_MAX},
    {TENON_OPTION("uncached", TENON_OPTION_FLAG, "0",
                  "A buffer for each tensor, so that an overrun or a late use leaves it"),
     .number = &options.uncached},
};

const TenonOptionTable option_table = {TENON_OPTION_TABLE(kOptions)};

}  // namespace tenon::sim
