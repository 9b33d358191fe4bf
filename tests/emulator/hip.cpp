// The emulated HIP devices: one for each warp size. The first has few multiprocessors, so that
// grid-stride loops go round on small problems; the second has as many as a real one.
#include <emulator/runtime.hpp>

namespace emulator {

const Platform kPlatform = {
    .vendor = Vendor::hip,
    .max_grid = {0x7fffffff, 0x7fffffff, 0x7fffffff},
    .max_block = {1024, 1024, 1024},
    .max_parameter_bytes = 4096,
    .devices = {{"gfx90a", 9, 0, 64, 4, 64 << 10, 64 << 10},
                {"gfx1030", 10, 3, 32, 40, 64 << 10, 64 << 10}},
};

}  // namespace emulator
