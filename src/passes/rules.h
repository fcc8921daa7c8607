// The rewrite rules. passes.cpp says which run when.
#pragma once

#include "passes/rewriter.h"

namespace kiln::rules {

// constants.cpp
/// An operator on constants becomes a constant.
Replacement fold_constants(Rewriter& graph, const Node& node);
/// So does a small Expand, which fold_constants() leaves because its shape may hold the batch.
Replacement fold_expand(Rewriter& graph, const Node& node);
/// Exporters build the indices of a slice assignment from Expands. As one constant, they let it decompose.
Replacement fold_scatter_indices(Rewriter& graph, const Node& node);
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
/// x times a gate of x is SiLU, GELU, mish or hard swish.
Replacement recognize_gated_activation(Rewriter& graph, const Node& node);

// normalization.cpp
/// (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon) becomes Standardize.
Replacement recognize_standardize(Rewriter& graph, const Node& node);
/// A constant scale, and then a bias, go into the decomposed Standardize before them.
Replacement fuse_scale_and_bias(Rewriter& graph, const Node& node);

// fusion.cpp
Replacement decompose(Rewriter& graph, const Node& node);
/// An activation goes into the Conv or Binary before it.
Replacement fuse_activation(Rewriter& graph, const Node& node);
/// Conv + x becomes a Conv with a skip input.
Replacement fuse_skip(Rewriter& graph, const Node& node);
/// So does a fully connected layer + x, although a Reshape stands between them.
Replacement fuse_linear_skip(Rewriter& graph, const Node& node);
/// Slices that a Concat joins up again become the whole tensor, which can then be written in place.
Replacement rejoin_slices(Rewriter& graph, const Node& node);

}  // namespace kiln::rules
