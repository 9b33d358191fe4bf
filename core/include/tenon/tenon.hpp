// Tenon's C++ API. Names, argument order and defaults are libtorch's.
#pragma once

#include <tenon/autocast.hpp>
#include <tenon/autograd.hpp>
#include <tenon/device.hpp>
#include <tenon/error.hpp>
#include <tenon/fallback.hpp>
#include <tenon/functions.hpp>
#include <tenon/operators.hpp>
#include <tenon/stream.hpp>
#include <tenon/tensor.hpp>
