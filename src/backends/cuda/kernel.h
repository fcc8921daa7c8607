#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "backends/cuda/kernels/arguments.h"
#include "base/tensor.h"

namespace kiln::cuda {

/// What a tactic makes of a step: all that is needed to compile it and to launch it. Making one is cheap and
/// needs no device.
struct Kernel {
  /// The name of the function in `source`.
  std::string entry;
  std::string source;
  int threads = 0;
  /// Dynamic shared memory.
  int64_t shared_bytes = 0;
  /// The pieces of work in a batch.
  std::function<int64_t(int64_t batch)> tiles;
  /// If set, only so many blocks for each multiprocessor are launched, and they share the tiles. Otherwise
  /// each tile has a block.
  int resident_blocks = 0;
  /// Optional: the contents of Arguments::tables.
  std::function<std::vector<Tensor>()> pack;
  /// The same for ChainArguments::earlier.
  std::array<std::function<std::vector<Tensor>()>, kMaxParts - 1> earlier_packs;
  /// Optional: the second argument.
  std::function<TensorMaps(const ChainArguments&)> map;
  /// The size of Arguments::workspace, for the largest batch.
  int64_t workspace_bytes = 0;
  /// Optional: the blocks of an earlier launch, which has Arguments::is_preparing set.
  std::function<int64_t(int64_t batch)> preparing_tiles;
};

}  // namespace kiln::cuda
