#include "cases/wire.hpp"

#include <nlohmann/json.hpp>
#include <tenon/error.hpp>

namespace {

template <class T>
concept NamedEnum = std::is_enum_v<T> && requires(T value) { tenon::conformance::names_of(value); };

}  // namespace

// By name, so that a stored case outlives a change of an enumeration's order.
template <NamedEnum Enum>
struct nlohmann::adl_serializer<Enum> {
  static void to_json(json& text, Enum value) { text = tenon::conformance::name_of(value); }
  static void from_json(const json& text, Enum& value) {
    const auto found = tenon::conformance::from_name<Enum>(text.get_ref<const std::string&>());
    if (!found) {
      throw tenon::Error("unknown name " + text.dump());
    }
    value = *found;
  }
};

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& text, const std::optional<T>& value) {
    text = value ? json(*value) : json();
  }
  static void from_json(const json& text, std::optional<T>& value) {
    value = text.is_null() ? std::nullopt : std::optional(text.get<T>());
  }
};

namespace tenon::conformance {

constexpr int kFormatVersion = 1;

// Files of operands hold these two, so their names stay, and a new field needs a default.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OperandSpec, dtype, shape, layout, shares, domain, limit, spread,
                                   cast_to, planted, constant, alias, far)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Case, name, seed, tier, subject, entry, dtype, mode, inputs,
                                   outputs, attrs, gradient_layout, typical, needs_closed_device,
                                   numerics, reduced_entry, level, priority)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Result, outcome, route, message, operands, checked_device,
                                   intermittent, timed_out, crashed, kernels)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceDescription, name, dtypes, max_allocation,
                                   host_addressable, shaped, numerics)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelDescription, op, dtypes, layout, flags, max_rank)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OptionDescription, name, value, default_value, expected, help)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VendorOpDescription, op, signature, doc, dtypes, backward)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BackendInfo, error, path, name, version, abi_minor, devices,
                                   selected, kernels, asynchronous, has_close, has_callbacks,
                                   has_event_elapsed, has_peer_copies, has_pinned, has_plans,
                                   borrows_host_memory, extensions, options, vendor_ops,
                                   disabled_kernels, validated)

template <class T>
std::string serialise(const T& value) {
  nlohmann::json json = value;
  json["format"] = kFormatVersion;
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <class T>
T deserialise(std::string_view text) {
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    if (json.at("format") != kFormatVersion) {
      throw Error("format " + json.at("format").dump() + " is not one that this version reads");
    }
    return json.get<T>();
  } catch (const nlohmann::json::exception& error) {
    throw Error(error.what());
  }
}

template std::string serialise(const Case&);
template std::string serialise(const Result&);
template std::string serialise(const BackendInfo&);
template Case deserialise(std::string_view);
template Result deserialise(std::string_view);
template BackendInfo deserialise(std::string_view);

}  // namespace tenon::conformance
