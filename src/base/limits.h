// How large a model may be. Each limit is far above real models, and lets a damaged or hostile file be
// refused before it takes the machine's memory or time. docs/limits.md states them.
#pragma once

#include <cstdint>

namespace kiln {

/// Elements in one tensor. It also keeps all size arithmetic far from overflow.
constexpr int64_t kMaxElements = int64_t{1} << 33;
/// Dimensions of one tensor.
constexpr int kMaxRank = 12;
/// Nodes of a graph, and layers of a model file.
constexpr int64_t kMaxNodes = 1 << 18;
/// Inputs, or outputs, of one node.
constexpr int64_t kMaxOperands = 1 << 16;
/// Levels of prototxt messages, JSON values, UFF references and ONNX function calls.
constexpr int kMaxNesting = 64;

/// A Darknet cfg, a prototxt or a timing cache.
constexpr int64_t kMaxTextBytes = int64_t{16} << 20;
/// A model in the protobuf format, which can describe no more.
constexpr int64_t kMaxProtobufBytes = INT32_MAX;
/// Any other file: weights, tensors and engines.
constexpr int64_t kMaxFileBytes = int64_t{64} << 30;

/// The nodes that the functions of an ONNX model stand for.
constexpr int64_t kMaxInlinedBytes = int64_t{64} << 20;
/// The weights that are made up for a model that has none.
constexpr int64_t kMaxMadeUpBytes = int64_t{4} << 30;
/// What the constants that a model computes may add to those that it stores.
constexpr int64_t kMaxComputedBytes = int64_t{2} << 30;
/// Elements in all the tensors that a model computes in order to find its shapes.
constexpr int64_t kMaxShapeElements = 1 << 24;

}  // namespace kiln
