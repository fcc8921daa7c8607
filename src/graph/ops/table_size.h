#pragma once

#include <cstdint>

#include "base/error.h"

namespace kiln {

/// For a size that a decomposition or a kernel keeps a table for, entry by entry, before anything runs.
inline void require_table_size(int64_t entries, std::string_view things) {
  constexpr int64_t kMostEntries = 1 << 24;
  if (entries > kMostEntries) fail("it has {} {}, and the limit is {}", entries, things, kMostEntries);
}

}  // namespace kiln
