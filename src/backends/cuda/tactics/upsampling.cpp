#include "backends/cuda/tactics/upsampling.h"

#include "graph/ops/resize.h"

namespace kiln::cuda {

std::optional<Upsampling> Upsampling::of(const Step& step) {
  constexpr int64_t kMostRepeats = 8;
  const auto* resize = step.op.as<Resize>();
  if (resize == nullptr || step.inputs[0].rank() != 4 || !step.inputs[0].holds_reals()) return std::nullopt;
  const Shape input = step.input_shape(0);
  const Shape output = step.output_shape();
  Ints repeats(input.size(), 1);
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const std::optional<ResizeTaps> taps = resize->taps(input, output, axis);
    if (!taps) continue;
    if (axis < 2 || taps->count != 1 || input[axis] == 0) return std::nullopt;
    repeats[axis] = std::clamp<int64_t>(output[axis] / input[axis], 1, kMostRepeats);
    if (repeats[axis] * input[axis] != output[axis]) return std::nullopt;
    for (int64_t i = 0; i < output[axis]; ++i) {
      if (taps->indices[i] != i / repeats[axis]) return std::nullopt;
    }
  }
  return Upsampling{repeats[2], repeats[3]};
}

void Upsampling::write(KernelWriter& writer) const {
  writer.number("kRowRepeats", row_repeats);
  writer.number("kColumnRepeats", column_repeats);
}

}  // namespace kiln::cuda
