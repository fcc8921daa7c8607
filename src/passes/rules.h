// The rewrite rules. passes.cpp says which run when.
#pragma once

#include "passes/rewriter.h"

namespace kiln::rules {

// constants.cpp
/// An operator on constants becomes a constant.
Replacement fold_constants(Rewriter& graph, const Node& node);
/// So does a small Expand, which fold_constants() leaves because its shape may hold the batch.
Replacement fold_expand(Rewriter& graph, const Node& node);
Replacement fold_shape(Rewriter& graph, const Node& node);
Replacement remove_identity(Rewriter& graph, const Node& node);

// weights.cpp
/// MatMul by a constant matrix becomes Linear.
Replacement recognize_linear(Rewriter& graph, const Node& node);
/// Batch norm after a layer with constant weights goes into them.
Replacement fold_batch_norm(Rewriter& graph, const Node& node);
/// So does adding, subtracting, multiplying or dividing by a constant for each channel.
Replacement fold_scale(Rewriter& graph, const Node& node);
/// Zeros around the input of a convolution or an average become its padding.
Replacement fold_pad(Rewriter& graph, const Node& node);

// activations.cpp
/// clip(x + 3, 0, 6) / 6 is a hard sigmoid, and x times that a hard swish.
Replacement recognize_hard_sigmoid(Rewriter& graph, const Node& node);
/// x times a gate of x is SiLU, mish or hard swish.
Replacement recognize_gated_activation(Rewriter& graph, const Node& node);

// fusion.cpp
Replacement decompose(Rewriter& graph, const Node& node);
/// An activation goes into the Conv or Binary before it.
Replacement fuse_activation(Rewriter& graph, const Node& node);
/// Conv + x becomes a Conv with a skip input.
Replacement fuse_skip(Rewriter& graph, const Node& node);
/// Slices that a Concat joins up again become the whole tensor, which can then be written in place.
Replacement rejoin_slices(Rewriter& graph, const Node& node);

}  // namespace kiln::rules
