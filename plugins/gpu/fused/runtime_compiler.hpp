// NVRTC and hiprtc. They are loaded on first use, and need neither a GPU nor their headers.
#pragma once

#include <string>

namespace tenon::gpu {

/// Each returns an image for the driver's ModuleLoadData, in which no product and sum are
/// contracted. They throw an sdk::Failure: TENON_DECLINED if a library is missing or does not
/// know the GPU, and otherwise with the compiler's log.
///
/// `cuda_major` names the library. A `capability`, such as 90, gives machine code if NVRTC knows
/// it, and otherwise PTX for an earlier one.
std::string compile_with_nvrtc(const std::string& source, int cuda_major, int capability);
/// `architecture` is a gcnArchName, such as "gfx90a:sramecc+:xnack-".
std::string compile_with_hiprtc(const std::string& source, int hip_major,
                                const std::string& architecture);

}  // namespace tenon::gpu
