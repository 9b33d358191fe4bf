#pragma once

#include <tenon/extensions/collectives.h>

namespace tenon::sim {

extern const TenonCollectivesTable collectives_table;

}  // namespace tenon::sim
