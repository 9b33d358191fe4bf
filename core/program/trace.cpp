#include "program/trace.hpp"

#include <cstring>
#include <tenon/functions.hpp>

#include "compile/capture.hpp"
#include "program/checksum.hpp"

namespace tenon::detail {
namespace {

Terms literals(IntArrayRef values) {
  Terms terms;
  for (const int64_t value : values) {
    terms.push_back({value});
  }
  return terms;
}

/// Makes a blueprint of a captured graph. It leaves out what nothing needs, by a rule that no size
/// can sway.
class Abstraction {
 public:
  Abstraction(const Captured& captured, TensorList given, size_t input_count,
              const ExportOptions& options)
      : captured_(captured),
        graph_(captured.graph),
        given_(given),
        input_count_(input_count),
        options_(options),
        numbers_(graph_.buffers.size(), -1) {
    for (const NamedTensors* list : {&options.parameters, &options.buffers}) {
      for (const auto& [name, tensor] : *list) {
        names_.push_back(name);
      }
    }
    for (size_t i = captured.sources.size(); i-- > 0;) {
      if (captured.sources[i].input >= 0) {
        first_sources_[source_view(i).buffer] = i;
      }
    }
  }

  Trace finish() && {
    Blueprint& blueprint = trace_.blueprint;
    blueprint.inputs = options_.input_names;
    blueprint.complex_op = graph_.complex_op;
    for (size_t i = 0; i < input_count_; ++i) {
      numbers_[source_view(i).buffer] = static_cast<int64_t>(i);
      blueprint.buffers.push_back({given_[i].dtype(), literals(given_[i].sizes())});
    }
    for (size_t i = 0; i < names_.size(); ++i) {
      (i < options_.parameters.size() ? blueprint.parameters : blueprint.module_buffers)
          .push_back({names_[i], abstracted(source_view(input_count_ + i))});
    }
    for (const GraphCall* node : needed_calls()) {
      blueprint.calls.push_back(abstracted(*node));
    }
    for (size_t i = 0; i < captured_.results.size(); ++i) {
      blueprint.outputs.push_back({fmt::format("output_{}", i), abstracted(result_view(i))});
    }
    return std::move(trace_);
  }

 private:
  const View& source_view(size_t i) const { return graph_.inputs[captured_.sources[i].input]; }

  View result_view(size_t i) const {
    const Returned& result = captured_.results[i];
    const View& whole =
        result.source >= 0 ? source_view(result.source) : graph_.outputs[result.output];
    const std::optional<View>& part = result.part;
    return part ? View{whole.buffer, whole.dtype, part->sizes, part->strides,
                       whole.offset + part->offset}
                : whole;
  }

  std::string owner_of(BufferId buffer) const {
    const auto found = first_sources_.find(buffer);
    if (found == first_sources_.end() || found->second >= given_.size()) {
      return "a tensor from outside";
    }
    const size_t i = found->second;
    if (i < input_count_) {
      return fmt::format("the input \"{}\"", options_.input_names[i]);
    }
    const bool is_parameter = i - input_count_ < options_.parameters.size();
    return fmt::format("the {} \"{}\"", is_parameter ? "parameter" : "buffer",
                       names_[i - input_count_]);
  }

  void refuse_if_unsupported(const GraphCall& node) const {
    if (node.op == nullptr) {
      const View& read = std::get<View>(node.inputs.at(0));
      const bool is_given = graph_.buffers[read.buffer].role == Buffer::Role::input;
      fail<ExportError>(
          "export: it reads the value of {}, as item(), an `if`, or an index by a mask or by a "
          "tensor of no dimensions does",
          is_given ? owner_of(read.buffer)
                   : fmt::format("a tensor that it has computed ({} {})", read.dtype, read.sizes));
    }
    if (node.op->kind == OpKind::vendor) {
      fail<ExportError>("export: it calls {}, a vendor's op, which other backends lack",
                        node.op->name);
    }
    for (const View& output : node.outputs) {
      if (graph_.buffers[output.buffer].role == Buffer::Role::input) {
        fail<ExportError>(
            "export: it writes to {} with {}, and a program changes nothing. Write to a clone and "
            "return that, or call eval().",
            owner_of(output.buffer), node.op->name);
      }
    }
  }

  std::vector<const GraphCall*> needed_calls() const {
    for (const GraphCall& node : graph_.nodes) {
      refuse_if_unsupported(node);
    }
    std::vector<bool> needed(graph_.buffers.size());
    for (size_t i = 0; i < captured_.results.size(); ++i) {
      needed[result_view(i).buffer] = true;
    }
    std::vector<const GraphCall*> calls;
    for (size_t i = graph_.nodes.size(); i-- > 0;) {
      const GraphCall& node = graph_.nodes[i];
      if (can_fail(node) ||
          std::ranges::any_of(node.outputs, [&](const View& v) { return needed[v.buffer]; })) {
        for_each_read(node, [&](const View& view) { needed[view.buffer] = true; });
        calls.push_back(&node);
      }
      if (node.draw >= 0) {
        fail<ExportError>(
            "export: it draws random numbers (random_bits). Pass them in, or call eval().");
      }
    }
    std::ranges::reverse(calls);
    return calls;
  }

  /// One that nobody has named. Equal ones are stored once.
  std::string store_unnamed(const Tensor& tensor) {
    const Tensor start =
        make_alias(tensor, {std::min<int64_t>(tensor.numel(), 256)}, {1}, impl(tensor).offset);
    std::vector<std::string>& similar = unnamed_[checksum(start)];
    for (const std::string& key : similar) {
      if (have_same_bytes(trace_.tensors.at(key), tensor)) {
        return key;
      }
    }
    return similar.emplace_back(store(tensor));
  }

  std::string store(const Tensor& tensor) {
    std::string key;
    do {
      key = fmt::format("constant.{}", next_constant_++);
    } while (std::ranges::count(names_, key) != 0);
    trace_.tensors.emplace(key, tensor);
    return key;
  }

  /// The key of the tensor that a constant or an input buffer becomes.
  std::string store_buffer(BufferId id) {
    const Buffer& buffer = graph_.buffers[id];
    if (buffer.role == Buffer::Role::constant) {
      return store_unnamed(buffer.value);
    }
    const size_t i = first_sources_.at(id);
    const bool is_named = i < given_.size();
    const Tensor& met = is_named ? given_[i] : *captured_.sources[i].held;
    const View& view = source_view(i);
    Tensor whole = make_alias(met);
    if (!met.is_contiguous() || met.numel() * met.element_size() != buffer.bytes()) {
      const int64_t start = (impl(met).offset - view.offset) * met.element_size();
      whole = make_tensor(impl(met).storage, buffer.dtype, buffer.shape,
                          contiguous_strides(buffer.shape), start / element_size(buffer.dtype));
    } else if (is_named) {
      trace_.tensors.emplace(names_[i - input_count_], whole);
      return names_[i - input_count_];
    }
    return is_named ? store(whole) : store_unnamed(whole);
  }

  SymbolicView abstracted(const View& view) {
    std::vector<SymbolicBuffer>& buffers = trace_.blueprint.buffers;
    if (numbers_[view.buffer] < 0) {
      numbers_[view.buffer] = std::ssize(buffers);
      const Buffer& buffer = graph_.buffers[view.buffer];
      if (buffer.role == Buffer::Role::temporary) {
        buffers.push_back({buffer.dtype, literals(buffer.shape)});
      } else {
        const std::string key = store_buffer(view.buffer);
        const Tensor& tensor = trace_.tensors.at(key);
        buffers.push_back({tensor.dtype(), literals(tensor.sizes()), key});
      }
    }
    const bool is_empty = product(view.sizes) == 0;
    Dims strides = view.strides;
    for (size_t d = 0; d < strides.size(); ++d) {
      strides[d] = view.sizes[d] == 1 || is_empty ? 0 : strides[d];
    }
    return {static_cast<BufferId>(numbers_[view.buffer]),
            view.dtype,
            literals(view.sizes),
            literals(strides),
            {is_empty ? 0 : view.offset}};
  }

  SymbolicCall abstracted(GraphCall node) {
    // A program lies on one device, where a transfer is a copy.
    if (!node.op->has_kernels()) {
      View& source = std::get<View>(node.inputs[0]);
      source.strides = expanded_strides(source.sizes, source.strides, node.outputs[0].sizes);
      source.sizes = node.outputs[0].sizes;
      node.op = find_op(TENON_OP_COPY);
      node.attrs.clear();
    }
    SymbolicCall call{.op = node.op, .dtype = node.dtype};
    call.blamed = node.blamed != nullptr ? node.blamed : "";
    for (const Argument& input : node.inputs) {
      if (const auto* view = std::get_if<View>(&input)) {
        call.inputs.emplace_back(abstracted(*view));
      } else if (const auto* number = std::get_if<Scalar>(&input)) {
        call.inputs.emplace_back(Term{*number});
      } else {
        call.inputs.emplace_back();
      }
    }
    const std::vector<Attr> attrs = borrowed(node.attrs);
    for (size_t i = 0; i < attrs.size(); ++i) {
      if (node.op->attrs[i].type == "ints") {
        call.attrs.emplace_back(literals(attrs[i].list()));
      } else {
        call.attrs.emplace_back(Term{attrs[i].scalar()});
      }
    }
    for (const View& output : node.outputs) {
      call.outputs.push_back(abstracted(output));
    }
    return call;
  }

  const Captured& captured_;
  const Graph& graph_;
  /// The inputs, and then the tensors of `names_`.
  TensorList given_;
  size_t input_count_;
  const ExportOptions& options_;
  std::vector<std::string> names_;
  std::map<BufferId, size_t> first_sources_;
  /// Each buffer's number in the blueprint, or -1.
  std::vector<int64_t> numbers_;
  /// Keys, by the checksum of their first elements.
  std::map<uint32_t, std::vector<std::string>> unnamed_;
  size_t next_constant_ = 0;
  Trace trace_;
};

std::vector<std::string> structure_of(const Blueprint& blueprint) {
  const auto outline = [&](const SymbolicView& view) {
    const SymbolicBuffer& buffer = blueprint.buffers[view.buffer];
    return fmt::format(" {}:{}:{}:{}:{}:{}", view.buffer, view.dtype, view.sizes.size(),
                       buffer.dtype, buffer.shape.size(), buffer.tensor);
  };
  std::vector<std::string> lines;
  for (const SymbolicCall& call : blueprint.calls) {
    std::string line = fmt::format("{} {}", call.op->name, call.dtype);
    for (const auto& input : call.inputs) {
      const auto* number = std::get_if<Term>(&input);
      line += fmt::format(" {}{}", input.index(), number ? to_string(number->literal.type()) : "");
    }
    for (const auto& attr : call.attrs) {
      const auto* list = std::get_if<Terms>(&attr);
      line += list != nullptr ? fmt::format(" [{}]", list->size())
                              : fmt::format(" {}", std::get<Term>(attr).literal.type());
    }
    for_each_operand(call, [&](const SymbolicView& view) { line += outline(view); });
    lines.push_back(std::move(line));
  }
  lines.emplace_back("return");
  for (const NamedView& output : blueprint.outputs) {
    lines.back() += outline(output.view);
  }
  return lines;
}

}  // namespace

bool have_same_bytes(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.sizes() != b.sizes()) {
    return false;
  }
  if (a.numel() == 0 ||
      (impl(a).storage.get() == impl(b).storage.get() && impl(a).offset == impl(b).offset)) {
    return true;
  }
  return std::memcmp(a.cpu().data_ptr(), b.cpu().data_ptr(), a.numel() * a.element_size()) == 0;
}

Trace trace_of(const ExportedFunction& function, TensorList inputs, const ExportOptions& options) {
  std::vector<Tensor> given(inputs.begin(), inputs.end());
  for (const NamedTensors* list : {&options.parameters, &options.buffers}) {
    for (const auto& [name, tensor] : *list) {
      given.push_back(tensor);
    }
  }
  const Captured captured = [&] {
    try {
      Capture capture;
      const std::vector<Tensor> results = function(inputs);
      for (size_t i = 0; i < results.size(); ++i) {
        if (!results[i].defined() || !is_strided(results[i])) {
          fail<ExportError>("export: result {} is {}", i,
                            results[i].defined() ? "sparse" : "an undefined tensor");
        }
      }
      return capture.finish(given, results);
    } catch (const NotCapturable& refusal) {
      fail<ExportError>("export: {}", refusal.what());
    }
  }();
  if (captured.graph.nodes.size() != captured.forward_nodes) {
    fail<ExportError>("export: it turns gradients on, and a result requires one. Detach that.");
  }
  Trace trace = Abstraction(captured, given, inputs.size(), options).finish();
  trace.structure = structure_of(trace.blueprint);
  for_each_term(trace.blueprint, [&](const Term& term, const TermPlace& place) {
    trace.numbers.push_back(term.literal);
    trace.ones.push_back(place.kind == TermPlace::Kind::size && term.is(1));
  });
  return trace;
}

}  // namespace tenon::detail
