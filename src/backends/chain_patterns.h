// Chains of steps that more than one back end has a kernel for.
#pragma once

#include <optional>

#include "backends/plan.h"

namespace kiln {

/// An input of one part of a chain.
struct PartInput {
  size_t part = 0;
  size_t input = 0;

  const Operand& in(const Step& chain) const { return chain.parts[part].inputs[input]; }
};

/// What the operands of [Mul,] MatMul, [Add,] Softmax and MatMul are to attention. The values are the last
/// part's second input.
struct AttentionRoles {
  PartInput query;
  PartInput key;
  std::optional<PartInput> mask;
  /// On the queries. It is a normal number.
  float scale = 1;

  /// Nothing for any other chain.
  static std::optional<AttentionRoles> of(const Step& chain);
};

/// Whether a chain is a Softmax over the channels and a Conv that only weighs those into one.
bool is_expectation(const Step& chain);

}  // namespace kiln
