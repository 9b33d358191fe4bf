#include "distributed/plugin_route.hpp"

#include <fmt/ranges.h>

#include <cstring>

#include "runtime/discovery.hpp"
#include "runtime/host_services.hpp"
#include "runtime/log.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {
namespace {

/// Null if it has none. Throws SetupError if it is incomplete.
const TenonCollectivesTable* collectives_of(const Plugin& plugin) {
  for (const TenonExtension* extension : plugin.extensions) {
    if (extension->name != std::string_view(TENON_COLLECTIVES_NAME)) {
      continue;
    }
    const auto* table = reinterpret_cast<const TenonCollectivesTable*>(extension);
    if (extension->struct_size < offsetof(TenonCollectivesTable, options) + sizeof(void*) ||
        table->supports == nullptr || table->connect == nullptr || table->run == nullptr ||
        table->abort == nullptr || table->disconnect == nullptr) {
      fail<SetupError>("{}: its {} lacks a required function", plugin.name, extension->name);
    }
    return table;
  }
  return nullptr;
}

/// Nothing for those that only the host has.
std::optional<uint32_t> reduction_of(const Collective& collective) {
  if (!collective.op) {
    return TENON_REDUCTION_NONE;
  }
  static_assert(static_cast<int>(distributed::ReduceOp::AVG) + 1 == TENON_REDUCTION_AVERAGE);
  const uint32_t reduction = static_cast<uint32_t>(*collective.op) + 1;
  return reduction <= TENON_REDUCTION_AVERAGE ? std::optional(reduction) : std::nullopt;
}

/// The first byte of what a rank shares while it connects.
enum Connecting : char { kGathers = 'g', kConnected = 'c', kDeclines = 'd', kFailed = 'f' };

struct Rendezvous {
  const PluginRoute::Share& share;
  const distributed::Options& options;
  const std::string& plugin;
  /// Set once any rank has returned from `connect`: that round is the last.
  std::vector<std::string> last_round;
  std::exception_ptr failure;
};

TenonStatus gather_for_plugin(const TenonRendezvous* given, const void* own, void* all,
                              uint64_t bytes) {
  Rendezvous& state = *static_cast<Rendezvous*>(given->host_data);
  try {
    if (state.last_round.empty() && !state.failure) {
      auto parts = state.share(static_cast<char>(kGathers) +
                               std::string(static_cast<const char*>(own), bytes));
      if (std::ranges::all_of(parts, [&](const std::string& part) {
            return part[0] == kGathers && part.size() == bytes + 1;
          })) {
        for (size_t rank = 0; rank < parts.size(); ++rank) {
          std::memcpy(static_cast<char*>(all) + rank * bytes, parts[rank].data() + 1, bytes);
        }
        return TENON_OK;
      }
      state.last_round = std::move(parts);
    }
  } catch (...) {
    state.failure = std::current_exception();
  }
  return host_services.fail(state.failure ? TENON_FAILED : TENON_DECLINED,
                            "another rank does not take part");
}

const char* option_for_plugin(const TenonRendezvous* given, const char* name) {
  const Rendezvous& state = *static_cast<Rendezvous*>(given->host_data);
  const auto found = state.options.backend_options.find(state.plugin + '.' + name);
  return found != state.options.backend_options.end() ? found->second.c_str() : nullptr;
}

bool is_empty_list(const std::vector<Tensor>& tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& x) { return x.numel() == 0; });
}

}  // namespace

void check_backend_options(const distributed::Options& options) {
  for (const auto& [key, value] : options.backend_options) {
    const size_t dot = key.find('.');
    if (dot == std::string::npos || !is_plugin_name(key.substr(0, dot))) {
      fail<ValueError>("the group option \"{}\" is not of the form PLUGIN.NAME", key);
    }
    const Plugin* const loaded = loaded_plugin(key.substr(0, dot));
    const Plugin& plugin = loaded != nullptr ? *loaded : find_plugin(key.substr(0, dot));
    const TenonCollectivesTable* const table = collectives_of(plugin);
    std::vector<std::string_view> names;
    for (auto* name = table != nullptr ? table->options : nullptr; name && *name; ++name) {
      names.emplace_back(*name);
    }
    if (std::ranges::count(names, key.substr(dot + 1)) == 0) {
      fail<ValueError>("there is no group option {}. Those of {} are: {}", key, plugin.name,
                       names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
    }
  }
}

std::string_view PluginRoute::offer(const Collective& collective) const {
  if (collective.kind == 0 || options_.stage_through_host || declined_ ||
      is_empty_list(collective.inputs) || is_empty_list(collective.outputs)) {
    return {};
  }
  const Tensor& operand = collective.outputs[0];
  const DeviceState& device = *impl(operand).device;
  const TenonCollectivesTable* const table = collectives_of(device.source);
  const std::optional<uint32_t> reduction = reduction_of(collective);
  const bool takes =
      table != nullptr && reduction && (device_ == nullptr || device_ == &device) &&
      table->supports(collective.kind, static_cast<uint32_t>(operand.dtype()), *reduction) != 0;
  return takes ? std::string_view(device.plugin.name) : std::string_view();
}

bool PluginRoute::connect(Device device, const Share& share) {
  if (device_ != nullptr) {
    return true;
  }
  DeviceState& state = device.state();
  table_ = collectives_of(state.source);
  Rendezvous meeting{share, options_, state.plugin.name, {}, {}};
  const TenonRendezvous rendezvous{.struct_size = sizeof(TenonRendezvous),
                                   .rank = rank_,
                                   .size = size_,
                                   .timeout_seconds = options_.timeout.count(),
                                   .all_gather = gather_for_plugin,
                                   .option = option_for_plugin,
                                   .host_data = &meeting};
  const TenonStatus status = table_->connect(state.handle, &rendezvous, &communicator_);
  device_ = status == TENON_OK ? &state : nullptr;
  const std::string outcome =
      status == TENON_OK ? std::string(1, kConnected)
                         : static_cast<char>(status == TENON_DECLINED ? kDeclines : kFailed) +
                               take_failure(status);
  if (meeting.failure) {
    std::rethrow_exception(meeting.failure);
  }
  const std::vector<std::string> outcomes =
      meeting.last_round.empty() ? share(outcome) : meeting.last_round;
  std::string reason;
  for (size_t rank = 0; rank < outcomes.size(); ++rank) {
    const std::string& said = outcomes[rank];
    if (said[0] == kFailed) {
      fail<distributed::DistError>("{} cannot connect rank {} of the group: {}", state.plugin.name,
                                   rank, said.substr(1));
    }
    declined_ |= said[0] != kConnected;
    reason = said[0] == kDeclines ? said.substr(1) : reason;
  }
  if (declined_) {
    disconnect();
    log_line(rank_ == 0 ? TENON_LOG_WARNING : TENON_LOG_INFO,
             fmt::format("the collectives of {} go through the host: {}", state.plugin.name,
                         reason.empty() ? "its ranks do not connect alike" : reason));
  }
  return !declined_;
}

void PluginRoute::run(const Collective& collective, const PackedBuffer& input,
                      const PackedBuffer& output) {
  StreamState& stream = device_->current_stream();
  const TensorImpl& in = impl(input.tensor());
  const TensorImpl& out = impl(output.tensor());
  if (device_->asynchronous) {
    device_->allocator.note_use(*in.storage, stream, Use::read);
    device_->allocator.note_use(*out.storage, stream, Use::write);
  }
  const bool has_counts = collective.kind == TENON_COLLECTIVE_ALL_TO_ALL;
  const TenonCollective call{
      .struct_size = sizeof(TenonCollective),
      .kind = collective.kind,
      .dtype = static_cast<uint32_t>(in.dtype),
      .reduction = *reduction_of(collective),
      .device = device_->handle,
      .stream = stream.handle,
      .communicator = communicator_,
      .input = &in.descriptor,
      .output = &out.descriptor,
      .input_counts = has_counts ? collective.input_counts.data() : nullptr,
      .output_counts = has_counts ? collective.output_counts.data() : nullptr,
      .root = collective.root};
  if (const TenonStatus status = table_->run(&call); status != TENON_OK) {
    throw_failure(status, fmt::format("{} on {}", collective.name, device_->label));
  }
}

void PluginRoute::abort() {
  if (device_ != nullptr) {
    table_->abort(device_->handle, communicator_);
  }
}

void PluginRoute::disconnect() {
  if (device_ != nullptr && !device_->is_shut_down()) {
    table_->disconnect(device_->handle, communicator_);
  }
  device_ = nullptr;
}

}  // namespace tenon::detail
