#include "rpc/codec.hpp"

#include "distributed/collective.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {
namespace {

using rpc::Value;

constexpr int kDeepestValue = 64;

enum class Code : uint8_t {
  none,
  flag,
  integer,
  real,
  text,
  bytes,
  dtype,
  tensor,
  reference,
  list,
  tuple,
  dict
};

constexpr uint8_t kFromHost = 1;
constexpr uint8_t kDifferentiable = 2;

struct Encoder {
  void operator()(std::monostate) { writer.put(Code::none); }
  void operator()(bool flag) { writer.put(Code::flag).put<uint8_t>(flag); }
  void operator()(int64_t number) { writer.put(Code::integer).put(number); }
  void operator()(double number) { writer.put(Code::real).put(number); }
  void operator()(const std::string& text) { writer.put(Code::text).put_text(text); }
  void operator()(const Value::Bytes& bytes) { writer.put(Code::bytes).put_text(bytes.data); }
  void operator()(DType dtype) { writer.put(Code::dtype).put(dtype); }
  void operator()(const Value::List& list) { add_all(Code::list, list); }
  void operator()(const Value::Tuple& tuple) { add_all(Code::tuple, tuple.items); }

  void operator()(const Value::Dict& dict) {
    writer.put(Code::dict).put<uint64_t>(dict.size());
    for (const auto& [key, value] : dict) {
      add(key);
      add(value);
    }
  }

  void operator()(const rpc::RRef& reference) {
    writer.put(Code::reference).put<uint64_t>(found.references.size());
    found.references.push_back(reference);
  }

  void operator()(const Value::Object& object) {
    if (!object.to_data) {
      fail<TypeError>("only tensors, references and plain data can be sent, and not an object");
    }
    std::visit(*this, object.to_data().variant());
  }

  void operator()(const Tensor& tensor) {
    const WithoutLayers plain;
    const PackedBuffer buffer({as_operand("rpc", tensor, false)}, true);
    buffer.pack();
    writer.put(Code::tensor).put(tensor.dtype());
    writer.put<uint8_t>((tensor.device() == host_device() ? kFromHost : 0) |
                        (tensor.requires_grad() ? kDifferentiable : 0));
    writer.put<uint8_t>(tensor.dim());
    for (const int64_t size : tensor.sizes()) {
      writer.put(size);
    }
    if (tensor.numel() > 0) {
      writer.bytes.append(buffer.bytes(), tensor.numel() * tensor.element_size());
    }
    if (tensor.requires_grad()) {
      found.differentiable.push_back(tensor);
    }
  }

  void add_all(Code code, const Value::List& items) {
    writer.put(code).put<uint64_t>(items.size());
    for (const Value& item : items) {
      add(item);
    }
  }

  void add(const Value& value) {
    const ScopedValue deeper(depth, depth + 1);
    if (depth > kDeepestValue) {
      fail<ValueError>("a value is nested more than {} deep, or holds itself", kDeepestValue);
    }
    std::visit(*this, value.variant());
  }

  ByteWriter& writer;
  Attachments& found;
  int depth = 0;
};

struct Decoder {
  [[noreturn]] static void refuse(std::string_view what) {
    fail<distributed::DistError>("a malformed message: it has {}", what);
  }

  DType dtype() {
    const auto number = reader.get<uint8_t>();
    if (number >= kDTypeCount) {
      refuse("an unknown dtype");
    }
    return static_cast<DType>(number);
  }

  Tensor tensor() {
    const DType type = dtype();
    const auto flags = reader.get<uint8_t>();
    const auto rank = reader.get<uint8_t>();
    if (is_quantized(type) || rank > kMaxRank ||
        ((flags & kDifferentiable) != 0 && !is_continuous(type))) {
      refuse("a tensor that cannot exist");
    }
    Dims sizes;
    for (int d = 0; d < rank; ++d) {
      sizes.push_back(reader.get<int64_t>());
    }
    const auto count = static_cast<uint64_t>(checked_numel(sizes));
    if (count > reader.left() / element_size(type)) {
      refuse("a tensor without all of its elements");
    }
    const std::string_view bytes = reader.take(count * element_size(type));
    Tensor made = allocate(host_device().state(), type, sizes);
    if (count > 0) {
      std::memcpy(made.data_ptr(), bytes.data(), bytes.size());
    }
    made = (flags & kFromHost) != 0 ? made : made.to(default_device());
    if ((flags & kDifferentiable) != 0) {
      attached.differentiable.push_back(made);
    }
    return made;
  }

  /// A count is believed only as its items turn up.
  Value::List items() {
    Value::List list;
    for (auto left = reader.get<uint64_t>(); left > 0; --left) {
      list.push_back(value());
    }
    return list;
  }

  Value::Dict dict() {
    Value::Dict pairs;
    for (auto left = reader.get<uint64_t>(); left > 0; --left) {
      Value key = value();
      pairs.emplace_back(std::move(key), value());
    }
    return pairs;
  }

  rpc::RRef reference() {
    const auto index = reader.get<uint64_t>();
    if (index >= attached.references.size()) {
      refuse("a reference that was not lent");
    }
    return attached.references[index];
  }

  Value value() {
    const ScopedValue deeper(depth, depth + 1);
    if (depth > kDeepestValue) {
      refuse("values that are nested too deep");
    }
    // clang-format off
    switch (reader.get<Code>()) {
      case Code::none:      return {};
      case Code::flag:      return reader.get<uint8_t>() != 0;
      case Code::integer:   return reader.get<int64_t>();
      case Code::real:      return reader.get<double>();
      case Code::text:      return std::string(reader.get_text());
      case Code::bytes:     return Value::Bytes{std::string(reader.get_text())};
      case Code::dtype:     return dtype();
      case Code::tensor:    return tensor();
      case Code::reference: return reference();
      case Code::list:      return items();
      case Code::tuple:     return Value::Tuple{items()};
      case Code::dict:      return dict();
    }
    // clang-format on
    refuse("a value of an unknown kind");
  }

  ByteReader& reader;
  Attachments& attached;
  int depth = 0;
};

}  // namespace

void encode_value(const Value& value, ByteWriter& writer, Attachments& found) {
  Encoder{writer, found}.add(value);
}

Value decode_value(ByteReader& reader, Attachments& attached) {
  return Decoder{reader, attached}.value();
}

}  // namespace tenon::detail
