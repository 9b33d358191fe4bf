#pragma once

#include <tenon/extensions/collectives.h>

namespace tenon::gpu {

extern const TenonCollectivesTable nccl_table;

}  // namespace tenon::gpu
