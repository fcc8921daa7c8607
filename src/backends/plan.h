// A network as one kind of device runs it: kernels in order, on operands at known places.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "backends/layout.h"
#include "graph/op.h"

namespace kiln {

/// What a convolution's INT8 weights stand for: scale * (stored - zero point), by filter.
struct FilterScales {
  /// float32. Any sign.
  Tensor scales;
  /// int32; empty if all are 0.
  Tensor zero_points;

  explicit operator bool() const { return static_cast<bool>(scales); }
};

struct Operand : Layout {
  /// The contents of a constant, dense and in the type it was stored in; else empty.
  Tensor constant;
  /// False for an output that is not as its tactic preferred.
  bool is_as_preferred = true;
  /// The value of the lowered graph that it holds.
  ValueId value = -1;
  /// Set for the INT8 weights of a Conv. Its data is then quantised, and its bias a constant.
  FilterScales filters;
  /// Whether it is known to hold no real number below zero.
  bool is_nonnegative = false;

  /// A floating-point constant as it is, or what INT8 weights stand for.
  Tensor real_constant() const;
};

/// One kernel. While its tactic is being chosen, the operands have only type, shape and constant.
struct Step {
  /// Unique within its plan.
  std::string name;
  Op op;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  /// The batch that costs and working memory are figured for.
  int64_t max_batch = 1;
  std::string tactic;
  std::vector<std::string> source_layers;
  /// Empty unless one kernel does a chain of operators. Each part's output is an input of the next and of
  /// nothing else, and has no buffer. `op` and `outputs` are then the last part's, and `inputs` are all the
  /// parts' in order, without those links.
  std::vector<Step> parts;
  /// What its tactic estimated.
  double microseconds = 0;
  /// The steps of one lane run in the plan's order, and those of different lanes may run at once.
  int lane = 0;
  /// Earlier steps of other lanes that must have ended before it starts.
  std::vector<size_t> waits_for;

  /// The parts of a chain, or else the step itself.
  std::span<const Step> all_parts() const { return parts.empty() ? std::span(this, 1) : std::span(parts); }
  /// Whether an input of a part is the output of the part before it.
  bool is_link(size_t part, size_t input) const {
    return part > 0 && parts[part].inputs[input].value == parts[part - 1].outputs[0].value;
  }
  Shape input_shape(size_t index) const { return at_batch(inputs[index].shape, max_batch); }
  Shape output_shape() const { return at_batch(outputs[0].shape, max_batch); }
  /// Whether any operand is.
  bool is_quantized() const;
  /// The inputs as the operator sees them.
  TensorTypes input_types(int64_t batch) const;
};

struct Buffer {
  enum class Kind { kArena, kInput, kOutput, kConstant };
  Kind kind = Kind::kArena;
  Extent bytes;
  /// In the arena, the offset in bytes. Of an input or output, its position among those.
  int64_t place = 0;
  /// Constants only: dense, in the type of the operands that read it.
  Tensor contents;
};

/// Every buffer in the arena starts on a multiple of this.
constexpr int64_t kArenaAlignment = 256;

struct Plan {
  /// Kernels serve every batch from 1 to this.
  int64_t max_batch = 1;
  std::vector<Step> steps;
  std::vector<Buffer> buffers;
  /// Row-major, each filling a buffer of its own.
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
  int64_t arena_bytes = 0;
  /// However many there are, running all steps one after the other is right too.
  int lanes = 1;
};

/// Compiled kernels, by a hash of all that went into each.
using MachineCode = std::map<std::string, std::string>;

}  // namespace kiln
