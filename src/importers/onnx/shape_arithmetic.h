// Shapes and ranks are not known while a model is imported, so whatever depends on them is written as
// operators on lists of sizes, which the passes fold.
#pragma once

#include "graph/ops/movement.h"
#include "graph/ops/reshaping.h"
#include "importers/onnx/node.h"

namespace kiln::onnx {

/// The sizes of `x` from axis `start` to before `end`.
inline ValueId sizes(SourceNode& node, ValueId x, int64_t start = 0, int64_t end = kMaxRank) {
  return node.add(ShapeOf{start, end}, {x});
}

inline ValueId join(SourceNode& node, ValueIds lists) { return node.add(Concat{0}, std::move(lists)); }

inline ValueId ones_like(SourceNode& node, ValueId list) {
  return node.add(Unary{{UnaryFunction::kClip, 1, 1}}, {list});
}

inline ValueId reshape(SourceNode& node, ValueId x, ValueId shape) {
  return node.add(Reshape{}, {x}, {{"shape", shape}});
}

}  // namespace kiln::onnx
