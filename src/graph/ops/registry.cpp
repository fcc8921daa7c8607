// Every operator, so that importers and engine files can name it.
#include "graph/ops/convolution.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"

namespace kiln {

std::span<const Op> Op::all() {
  static const Op kDefaults[] = {
      BatchNorm{}, Binary{},    Cast{},   Concat{},    Conv{},  ConvTranspose{}, Expand{},
      Flatten{},   Gather{},    Linear{}, MatMul{},    Pad{},   Pool{},          Reduce{},
      Reorg{},     Reshape{},   Resize{}, ShapeOf{},   Slice{}, Softmax{},       Split{},
      Squeeze{},   Transpose{}, Unary{},  Unsqueeze{}, Where{},
  };
  return kDefaults;
}

Op Op::make(std::string_view name, Attributes attributes) {
  const auto found = std::ranges::find(all(), name, &Op::name);
  if (found == all().end()) fail("the operator '{}' is not known", name);
  return found->with(std::move(attributes));
}

}  // namespace kiln
