// Pad, as a few boxes of the output that are each copied from the input or filled.
#include "backends/cpu/block_loop.h"
#include "graph/ops/indexing.h"

namespace kiln::cpu {
namespace {

/// Positions of the output along one axis that come from evenly spaced positions of the input.
struct Stretch {
  int64_t first;
  int64_t count;
  /// Negative for the constant.
  int64_t source;
  int64_t step;
};

std::vector<Stretch> stretches_of(const Ints& sources) {
  std::vector<Stretch> stretches;
  for (int64_t i = 0; i < sources.size(); ++i) {
    if (i > 0 && (sources[i] < 0) == (sources[i - 1] < 0)) {
      Stretch& last = stretches.back();
      if (last.count == 1) last.step = sources[i] - last.source;
      if (sources[i] - sources[i - 1] == last.step) {
        ++last.count;
        continue;
      }
    }
    stretches.push_back({i, 1, sources[i], 1});
  }
  return stretches;
}

/// For each axis; none for one that stays as it is.
std::vector<std::vector<Stretch>> stretches_by_axis(const Step& step) {
  const Pad& op = *step.op.as<Pad>();
  const Shape shape = step.input_shape(0);
  const std::vector<Pad::Margins> margins = op.margins(shape.size());
  std::vector<std::vector<Stretch>> result(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (margins[axis].before != 0 || margins[axis].after != 0)
      result[axis] = stretches_of(op.sources(shape, axis));
  }
  return result;
}

class PadKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    constexpr int64_t kMostBoxes = 256;
    if (step.op.as<Pad>() == nullptr || !is_float(step.inputs[0].type)) return std::nullopt;
    const std::vector<std::vector<Stretch>> axes = stretches_by_axis(step);
    int64_t boxes = 1;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis].empty()) continue;
      boxes *= std::ssize(axes[axis]);
      if (boxes > kMostBoxes || !step.inputs[0].shape[axis].is_fixed()) return std::nullopt;
    }
    return Offer{streaming_microseconds(step), {kAnyFloats}, kAnyFloats};
  }

  explicit PadKernel(const Step& step) : value_(step.op.as<Pad>()->value) {
    add_boxes(stretches_by_axis(step), 0, step.outputs[0], step.inputs[0]);
  }

  void run(const Run& run) const override {
    for (const BlockLoop& box : copies_) {
      box.for_each(run, [&](const BlockLoop::Block& block) {
        simd().copy(block.size(), block.operand(1), block.operand(0));
      });
    }
    for (const BlockLoop& box : fills_) {
      box.for_each(run, [&](const BlockLoop::Block& block) {
        simd().copy(block.size(), {&value_, 0, 0}, block.operand(0));
      });
    }
  }

 private:
  /// Cuts a box along `axis` and those after it.
  void add_boxes(const std::vector<std::vector<Stretch>>& axes, size_t axis, const Layout& to,
                 const Layout& from) {
    if (axis == axes.size()) return copies_.push_back(BlockLoop::over_elements({to, from}));
    if (axes[axis].empty()) return add_boxes(axes, axis + 1, to, from);
    for (const auto& [first, count, source, step] : axes[axis]) {
      const Layout part = to.sliced(axis, first, count);
      if (source < 0) {
        fills_.push_back(BlockLoop::over_elements(std::vector{part}));
      } else {
        add_boxes(axes, axis + 1, part, from.sliced(axis, source, count, step));
      }
    }
  }

  float value_;
  std::vector<BlockLoop> copies_;
  std::vector<BlockLoop> fills_;
};

}  // namespace

void add_padding_tactics(Tactics& table) { table.add({"pad", PadKernel::offer, make_kernel<PadKernel>}); }

}  // namespace kiln::cpu
