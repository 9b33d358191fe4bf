// Tenon's C++ API. Names, argument order and defaults are libtorch's. Distributed training has
// headers of its own, which this one leaves out.
//
// What is in the namespace `detail`, or has a comment that starts with "Internal", may change in
// any release. docs/compatibility.md says what stays.
#pragma once

#include <tenon/activation_checkpoint.hpp>
#include <tenon/autocast.hpp>
#include <tenon/autograd.hpp>
#include <tenon/backend_options.hpp>
#include <tenon/clip_grad.hpp>
#include <tenon/compile.hpp>
#include <tenon/custom_function.hpp>
#include <tenon/determinism.hpp>
#include <tenon/device.hpp>
#include <tenon/dlpack.hpp>
#include <tenon/error.hpp>
#include <tenon/export.hpp>
#include <tenon/fallback.hpp>
#include <tenon/func.hpp>
#include <tenon/functional_call.hpp>
#include <tenon/functions.hpp>
#include <tenon/generator.hpp>
#include <tenon/grad_scaler.hpp>
#include <tenon/gradcheck.hpp>
#include <tenon/indexing.hpp>
#include <tenon/io.hpp>
#include <tenon/lowrank.hpp>
#include <tenon/lr_scheduler.hpp>
#include <tenon/nn.hpp>
#include <tenon/operators.hpp>
#include <tenon/optim.hpp>
#include <tenon/per_sample_grads.hpp>
#include <tenon/profiler.hpp>
#include <tenon/stream.hpp>
#include <tenon/tensor.hpp>
#include <tenon/vendor_op.hpp>
