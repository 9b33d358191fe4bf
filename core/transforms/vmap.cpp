#include "transforms/vmap.hpp"

#include "ops/define.hpp"
#include "ops/generator.hpp"

namespace tenon {
namespace {

using func::Tensors;

int64_t count_examples(const std::vector<Mapped>& arguments) {
  const Mapped* first = nullptr;
  for (const Mapped& argument : arguments) {
    if (!argument.dim) {
      continue;
    }
    const auto& [tensor, dim, name] = argument;
    if (!tensor.defined()) {
      fail<ValueError>("vmap: in_dims maps over {}, which is an undefined tensor", name);
    }
    if (*dim < -tensor.dim() || *dim >= tensor.dim()) {
      fail<ValueError>("vmap: in_dims gives {} the dimension {}, which its shape {} does not have",
                       name, *dim, tensor.sizes());
    }
    first = first != nullptr ? first : &argument;
    if (tensor.size(*dim) != first->tensor.size(*first->dim)) {
      fail<ValueError>("vmap: {} has {} examples in dimension {}, and {} has {} in dimension {}",
                       first->name, first->tensor.size(*first->dim), *first->dim, name,
                       tensor.size(*dim), *dim);
    }
  }
  if (first == nullptr) {
    fail<ValueError>("vmap: there is nothing to map over. Give a tensor, and its dim in in_dims.");
  }
  return first->tensor.size(*first->dim);
}

Tensor with_examples_in_place(const Mapped& result, const BatchDim& examples) {
  const auto& [tensor, dim, name] = result;
  if (!tensor.defined()) {
    fail<ValueError>("vmap: {} is an undefined tensor", name);
  }
  if (!dim) {
    if (find_level(batch_of(tensor), examples.level) != nullptr) {
      fail<ValueError>("vmap: out_dims gives {} no dimension, but it depends on the example", name);
    }
    return tensor;
  }
  if (*dim < -tensor.dim() - 1 || *dim > tensor.dim()) {
    fail<IndexError>(
        "vmap: out_dims gives {}, of the shape {}, the dimension {}; expected {} to {}", name,
        tensor.sizes(), *dim, -tensor.dim() - 1, tensor.dim());
  }
  const Tensor all = expose_dim(tensor, examples);
  return *dim == 0 ? all : all.movedim(0, *dim);
}

std::vector<Mapped> map_over_chunk(const MappedFunction& function,
                                   const std::vector<Mapped>& arguments, int64_t start,
                                   int64_t count, func::Randomness randomness) {
  const RunningVmap running(count, randomness);
  Tensors inputs;
  for (const auto& [tensor, dim, name] : arguments) {
    Tensor input = tensor;
    if (dim) {
      input = *dim == 0 ? input : input.movedim(*dim, 0);
      input =
          hide_dim(count == input.size(0) ? input : input.narrow(0, start, count), running.level);
    }
    inputs.push_back(std::move(input));
  }
  std::vector<Mapped> results = function(inputs);
  for (Mapped& result : results) {
    result.tensor = with_examples_in_place(result, {running.level, count});
    const auto shares_memory = [&](const Mapped& earlier) {
      return impl(earlier.tensor).storage.get() == impl(result.tensor).storage.get();
    };
    // The two are no views of one base, so autograd would miss a write to one in the other.
    if (result.tensor.requires_grad() && !impl(result.tensor).base.defined() &&
        std::any_of(results.data(), &result, shares_memory)) {
      result.tensor = result.tensor.clone();
    }
  }
  return results;
}

std::vector<Mapped> with_dims(const Tensors& tensors, std::span<const std::optional<int64_t>> dims,
                              std::string_view option, std::string_view role) {
  if (dims.size() != 1 && dims.size() != tensors.size()) {
    fail<ValueError>("vmap: {} has {} entries, for {} {}s", option, dims.size(), tensors.size(),
                     role);
  }
  std::vector<Mapped> mapped;
  for (size_t i = 0; i < tensors.size(); ++i) {
    mapped.push_back({tensors[i], dims[dims.size() == 1 ? 0 : i], fmt::format("{} {}", role, i)});
  }
  return mapped;
}

}  // namespace

Tensors detail::map_over(const MappedFunction& function, const std::vector<Mapped>& arguments,
                         func::Randomness randomness, std::optional<int64_t> chunk_size) {
  if (chunk_size && *chunk_size < 1) {
    fail<ValueError>("vmap: chunk_size is {}; expected 1 or more", *chunk_size);
  }
  const int64_t count = count_examples(arguments);
  const int64_t step = std::min(chunk_size.value_or(count), count);
  std::optional<RepeatedDraws> draws;
  if (randomness == func::Randomness::same && step < count) {
    draws.emplace();
  }
  const std::vector<Mapped> first = map_over_chunk(function, arguments, 0, step, randomness);
  std::vector<Tensors> parts(first.size());
  for (int64_t start = step; start < count; start += step) {
    if (draws) {
      draws->rewind();
    }
    const std::vector<Mapped> next =
        map_over_chunk(function, arguments, start, std::min(step, count - start), randomness);
    if (next.size() != first.size()) {
      fail<ValueError>("vmap: the function gave {} results for one chunk, and {} for another",
                       first.size(), next.size());
    }
    for (size_t i = 0; i < next.size(); ++i) {
      parts[i].push_back(next[i].tensor);
    }
  }
  Tensors results;
  for (size_t i = 0; i < first.size(); ++i) {
    const auto& [tensor, dim, name] = first[i];
    parts[i].insert(parts[i].begin(), tensor);
    results.push_back(dim && step < count ? cat(parts[i], *dim) : tensor);
  }
  return results;
}

func::Function func::vmap(Function function, VmapOptions options) {
  return [function = std::move(function), options = std::move(options)](const Tensors& arguments) {
    const auto mapped = [&](const Tensors& inputs) {
      return with_dims(function(inputs), options.out_dims, "out_dims", "result");
    };
    return map_over(mapped, with_dims(arguments, options.in_dims, "in_dims", "argument"),
                    options.randomness, options.chunk_size);
  };
}

void func::Function::expect_count(size_t given, size_t taken) {
  if (given != taken) {
    fail<TypeError>("the function takes {} tensors, and was given {}", taken, given);
  }
}

}  // namespace tenon
