// Modules and layers, with PyTorch's state-dict keys and initialisation:
//
//     struct Net : nn::Module {
//       nn::Linear fc = register_module("fc", nn::Linear(784, 10));
//       Tensor forward(const Tensor& x) { return fc(x.flatten(1)); }
//     };
#pragma once

#include <tenon/nn/attention.hpp>
#include <tenon/nn/init.hpp>
#include <tenon/nn/layers.hpp>
#include <tenon/nn/module.hpp>
#include <tenon/nn/normalization.hpp>
#include <tenon/nn/recurrent.hpp>
#include <tenon/nn/stateless.hpp>
