// Convolutions that read the same tensor through the same window are one convolution with all their filters,
// followed by slices.
#pragma once

#include <optional>

#include "engine/batch.h"
#include "engine/int8_storage.h"

namespace kiln {

struct Siblings {
  struct Member {
    /// The position of its node.
    size_t node = 0;
    /// As a kernel gets them.
    Tensor weights;
    FilterScales scales;
  };
  /// Inputs of a Concat that are the results of some members, in their order.
  struct Run {
    size_t concat = 0;
    size_t first_input = 0;
    size_t first_member = 0;
    size_t length = 0;
  };

  /// In the order that their filters get.
  std::vector<Member> members;
  /// How all their results are rounded.
  Quantization rounding;
  /// A slice cannot be written in place, so the Concat takes the whole result instead, and is sliced itself.
  std::optional<Run> run;
};

/// Every group of two or more that could be merged, whether or not that pays.
std::vector<Siblings> find_siblings(const BatchedGraph& lowered);

/// Values keep their ids and names. Each member's node becomes its slice, and the convolution is named after
/// the first. Returns the result of each group's convolution.
ValueIds merge_siblings(BatchedGraph& lowered, std::span<const Siblings> groups);

}  // namespace kiln
