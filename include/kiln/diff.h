// Why two engines differ.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kiln/engine.h"

namespace kiln {

/// Each list has only what differs, in the order of the first engine and then of the second.
struct EngineDiff {
  /// Something as text for people, in each engine that has it.
  struct Change {
    std::string name;
    std::optional<std::string> first;
    std::optional<std::string> second;
  };

  struct Size {
    std::string name;
    int64_t first = 0;
    int64_t second = 0;
  };

  struct WeightChange {
    enum class Kind {
      kValues,   ///< The shapes agree, and the values do not.
      kStorage,  ///< The same values, stored in another way, such as rounded to FP16 or INT8.
      kShapes,
      kOnlyInFirst,
      kOnlyInSecond,
    };
    /// Named after the layer.
    Size bytes;
    Kind kind = Kind::kValues;
    /// For kValues: how many differ, out of how many, and by how much at most.
    int64_t changed_values = 0;
    int64_t values = 0;
    double largest_change = 0;
  };

  /// Whether their files have the same bytes.
  bool is_identical = false;

  /// By key, with a nested one as "shapes.data". The target is one of them.
  std::vector<Change> recipe;
  std::vector<Change> metadata;
  /// Type and shape, by name.
  std::vector<Change> inputs;
  std::vector<Change> outputs;

  /// By layer. Those that only one engine has are in `operations` alone.
  std::vector<Change> operations;
  std::vector<Change> shapes;
  std::vector<Change> precisions;
  std::vector<Change> tactics;
  /// Of the layers before fusion, as "LAYER.attribute". "LAYER.inputs" has the layers that it reads.
  std::vector<Change> attributes;
  /// By tensor, of those that both store in INT8: the scale, and the zero point unless it is 0.
  std::vector<Change> scales;
  /// The differences of their bytes add up to that of the part "weights", as do those by type.
  std::vector<WeightChange> weights;
  std::vector<Size> weight_types;

  Size file_bytes;
  /// As in FileUsage::parts. Their differences add up to that of `file_bytes`.
  std::vector<Size> file_parts;
  Size arena_bytes;
  /// How many compiled GPU kernels each has, and how many of those both have.
  Size kernels;
  int64_t shared_kernels = 0;
};

KILN_API EngineDiff diff_engines(const Engine& first, const Engine& second);

}  // namespace kiln
