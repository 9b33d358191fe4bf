// vmap for callers that name their arguments, and learn the results' structure as they go.
#pragma once

#include <string>
#include <tenon/func.hpp>

namespace tenon::detail {

/// An argument or a result, with the dimension that its examples lie in.
struct Mapped {
  Tensor tensor;
  std::optional<int64_t> dim;
  std::string name;
};

using MappedFunction = std::function<std::vector<Mapped>(const func::Tensors&)>;

func::Tensors map_over(const MappedFunction& function, const std::vector<Mapped>& arguments,
                       func::Randomness randomness, std::optional<int64_t> chunk_size);

}  // namespace tenon::detail
