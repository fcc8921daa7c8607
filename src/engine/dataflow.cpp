#include "engine/dataflow.h"

#include <set>

namespace kiln {
namespace {

/// The elements of an operand in its buffer, at the largest batch.
class Region {
 public:
  Region(const Layout& layout, int64_t batch) : start_(layout.offset.at(batch)) {
    moves_with_batch_ = !layout.offset.is_fixed();
    for (size_t axis = 0; axis < layout.rank(); ++axis) {
      const int64_t stride = layout.strides[axis].at(batch);
      const int64_t reach = (layout.shape[axis].at(batch) - 1) * stride;
      if (reach == 0) continue;
      moves_with_batch_ = moves_with_batch_ || !layout.strides[axis].is_fixed();
      axes_.push_back({std::abs(stride), std::abs(reach)});
      start_ += std::min<int64_t>(reach, 0);
    }
  }

  /// Parts of one tensor lie apart in the buffer as a whole, or else within each of its rows, pixels or
  /// samples.
  bool may_meet(const Region& other) const {
    // Any other region only shrinks with the batch.
    if (moves_with_batch_ || other.moves_with_batch_) return true;
    const auto separates = [&](int64_t period) {
      const auto [first, last] = span_within(period);
      const auto [other_first, other_last] = other.span_within(period);
      return std::max(last, other_last) < period && (last < other_first || other_last < first);
    };
    return !separates(INT64_MAX) && std::ranges::none_of(axes_, separates, &Axis::stride) &&
           std::ranges::none_of(other.axes_, separates, &Axis::stride);
  }

 private:
  struct Axis {
    int64_t stride = 0;
    int64_t reach = 0;
  };

  /// Bounds on the elements' positions modulo `period`, which hold if both are below it.
  std::pair<int64_t, int64_t> span_within(int64_t period) const {
    const int64_t first = start_ % period;
    int64_t last = first;
    for (const Axis& axis : axes_) last += axis.stride % period == 0 ? 0 : axis.reach;
    return {first, last};
  }

  int64_t start_;
  bool moves_with_batch_ = false;
  std::vector<Axis> axes_;
};

}  // namespace

std::vector<StepSources> trace_dataflow(const Plan& plan) {
  // Buffers share the arena, but no element of a buffer is written twice.
  std::vector<std::vector<std::pair<size_t, Region>>> writes(plan.buffers.size());
  std::vector<StepSources> sources;
  for (const Step& step : plan.steps) {
    std::set<size_t> steps;
    std::set<size_t> inputs;
    for (const Operand& input : step.inputs) {
      if (input.buffer < 0 || product(input.shape) == Extent(0)) continue;
      const Buffer& buffer = plan.buffers[input.buffer];
      if (buffer.kind == Buffer::Kind::kInput) inputs.insert(buffer.place);
      const Region read(input, plan.max_batch);
      for (const auto& [writer, written] : writes[input.buffer]) {
        if (read.may_meet(written)) steps.insert(writer);
      }
    }
    for (const Operand& output : step.outputs)
      writes[output.buffer].emplace_back(sources.size(), Region(output, plan.max_batch));
    sources.push_back({{steps.begin(), steps.end()}, {inputs.begin(), inputs.end()}});
  }
  return sources;
}

}  // namespace kiln
