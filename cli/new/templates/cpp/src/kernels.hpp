#pragma once

#include <tenon/plugin.h>

#include <span>

std::span<const TenonKernel> kernel_table();
