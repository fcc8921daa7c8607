// What each ONNX operator becomes.
#pragma once

#include <functional>

#include "graph/ops/reduction.h"
#include "importers/onnx/node.h"

namespace kiln::onnx {

/// Adds the node's computation, and returns its first output: that of the last node added, if any was.
using Converter = std::function<ValueId(SourceNode& node)>;

struct Rule {
  std::string_view op_type;
  Arity inputs;
  Converter convert;
  /// What it refuses, for the table in docs/onnx.md.
  std::string_view limits = {};
};

/// In alphabetical order.
std::span<const Rule> all_rules();
/// The rule for an operator, or null. One of another domain than the standard is called "domain.Name".
const Rule* find_rule(std::string_view op_type);

/// The rules for operators that the graph has only as a combination of others.
std::span<const Rule> composition_rules();
/// Those for operators that look elements up or interpolate them.
std::span<const Rule> gathering_rules();
/// Those for operators that rank, accumulate or suppress.
std::span<const Rule> ordering_rules();
std::span<const Rule> attention_rules();
std::span<const Rule> normalization_rules();
/// Those for operators that count, or go by an element's position.
std::span<const Rule> position_rules();
std::span<const Rule> quantization_rules();

/// Whether an operator belongs to models that choose their scales as they run.
bool is_dynamic_quantization(std::string_view op_type);

/// A boolean matrix of the shape of the last two axes of `x`.
ValueId is_above_diagonal(SourceNode& node, ValueId x);

/// ONNX's Reduce operators, whose axes became an input and whose parts all reduce the same ones.
class Reducer {
 public:
  explicit Reducer(SourceNode& node);

  ValueId operator()(Reduction reduction, ValueId x, bool always_keep_axes = false) const;

 private:
  SourceNode& node_;
  Reduce settings_;
};

}  // namespace kiln::onnx
