#pragma once

#include <cstring>
#include <list>

#include "opaque_device.hpp"
#include "queue_stream.hpp"

namespace fixture {

// A call of a primitive that owns all that it points to, with addresses in place of handles, so
// that a reference kernel can run it after the host's call has returned.
class QueuedCall {
 public:
  // No primitive has an attribute that points to anything.
  explicit QueuedCall(const TenonCall& call)
      : call_(call), attrs_(call.attrs, call.attrs + call.attr_count) {
    for (const TenonTensor* input : std::span(call.inputs, call.input_count)) {
      keep(*input);
    }
    for (const TenonTensor* output : std::span(call.outputs, call.output_count)) {
      keep(*output);
    }
    call_.inputs = tensors_.data();
    call_.outputs = tensors_.data() + call.input_count;
    call_.attrs = attrs_.data();
  }
  QueuedCall(const QueuedCall&) = delete;

  Failure run(const TenonKernel& kernel) {
    // The real host's `fail` belongs to the thread that is about to return to the host.
    static thread_local std::string message;
    TenonHost recorder = *host;
    recorder.fail = [](TenonStatus status, const char* text) {
      message = text;
      return status;
    };
    TenonCall call = call_;
    call.host = &recorder;
    const TenonStatus status = kernel.run(&call);
    return {status, std::string(call.op_name) + ": " + std::exchange(message, {})};
  }

 private:
  struct Operand {
    TenonTensor tensor;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;
    std::shared_ptr<uint8_t> memory;
    uint64_t scalar;
  };

  void keep(const TenonTensor& tensor) {
    require(tensor.dtype != TENON_FLOAT64, "an operand is float64, which the device does not have");
    Operand& kept = operands_.emplace_back();
    kept.tensor = tensor;
    DLTensor& dl = kept.tensor.dl;
    kept.shape.assign(dl.shape, dl.shape + dl.ndim);
    kept.strides.assign(dl.strides, dl.strides + dl.ndim);
    dl.shape = kept.shape.data();
    dl.strides = kept.strides.data();
    if ((tensor.flags & TENON_TENSOR_SCALAR) != 0) {
      std::memcpy(&kept.scalar, tenon_data(&tensor), dl.dtype.bits / 8);
      dl.data = &kept.scalar;
      dl.byte_offset = 0;
    } else {
      const Extent range = extent(tensor);
      kept.memory = call_.device->resolve(dl.data, range.begin, range.end - range.begin);
      dl.data = kept.memory.get();
      dl.byte_offset -= range.begin;
    }
    tensors_.push_back(&kept.tensor);
  }

  TenonCall call_;
  std::vector<TenonAttr> attrs_;
  std::list<Operand> operands_;
  std::vector<const TenonTensor*> tensors_;
};

}  // namespace fixture
