// Every operator, so that importers and engine files can name it.
#include "graph/ops/convolution.h"
#include "graph/ops/detection.h"
#include "graph/ops/einsum.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/gathering.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/ordering.h"
#include "graph/ops/prior_box.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "graph/ops/sampling.h"
#include "graph/ops/sequence.h"
#include "graph/ops/suppression.h"

namespace kiln {

std::span<const Op> Op::all() {
  static const Op kDefaults[] = {
      BatchNorm{},
      BatchedNms{},
      Binary{},
      Cast{},
      Concat{},
      Conv{},
      ConvTranspose{},
      CumSum{},
      Dequantize{},
      DetectionOutput{},
      Einsum{},
      Expand{},
      FakeQuantize{},
      Flatten{},
      Gather{},
      GatherElements{},
      GatherND{},
      GridSample{},
      Linear{},
      MatMul{},
      NonMaxSuppression{},
      Pad{},
      Pool{},
      PriorBox{},
      Quantize{},
      Reduce{},
      Reorg{},
      Reshape{},
      Resize{},
      RoiAlign{},
      ScatterElements{},
      ScatterND{},
      Sequence{},
      ShapeOf{},
      Slice{},
      Softmax{},
      Split{},
      Squeeze{},
      Standardize{},
      Suppress{},
      TopIndices{},
      TopK{},
      Transpose{},
      Unary{},
      Unsqueeze{},
      Where{},
  };
  return kDefaults;
}

Op Op::make(std::string_view name, Attributes attributes) {
  const auto found = std::ranges::find(all(), name, &Op::name);
  if (found == all().end()) fail("the operator '{}' is not known", name);
  return found->with(std::move(attributes));
}

}  // namespace kiln
