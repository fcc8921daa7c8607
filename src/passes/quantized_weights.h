// 8-bit weights are a Dequantize of constants, which the planner gives to a convolution's kernel as it is.
#pragma once

#include "graph/ops/quantization.h"
#include "passes/rewriter.h"

namespace kiln {

/// The Dequantize that makes `value` of constant bytes, if there is one.
Rewriter::Match<Dequantize> match_quantized_weights(const Rewriter& graph, ValueId value);

/// The contents of a constant, or of quantised weights; else an empty Tensor.
Tensor real_constant_of(const Rewriter& graph, ValueId value);

/// Quantised weights with those of each position along axis 0 multiplied by a factor, which goes into the
/// scales. Nothing if `weights` are not quantised, or have their scales along another axis.
std::optional<ValueId> emit_scaled_filters(Rewriter& graph, ValueId weights, const Reals& factors);

/// Gives real constants to all that reads quantised weights, other than a Conv as its weights.
void dequantize_other_constants(Graph& graph);

}  // namespace kiln
