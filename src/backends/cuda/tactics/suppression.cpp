#include "graph/ops/suppression.h"

#include "backends/cuda/tactics/tactics.h"

namespace kiln::cuda {
namespace {

Kernel make_suppress(const Step& step) {
  constexpr int kThreads = 512;
  const Suppress& op = *step.op.as<Suppress>();
  const Shape scores = step.input_shape(1);
  const int64_t slots = step.output_shape()[2];

  KernelWriter writer(step, "suppression.cuh", "suppress", kThreads);
  // A class axis of size 1 gets a stride of 0, so that the classes share the boxes.
  writer.constant("kBoxes", spell(step.inputs[0], {.axis = 3, .count = 4}));
  writer.constant("kScores", spell(step.inputs[1], {.axis = 2}));
  writer.constant("kOutput", spell(step.outputs[0], {.axis = 2}));
  writer.number("kClasses", scores[1]);
  writer.number("kLength", scores[2]);
  writer.number("kSlots", slots);
  writer.number("kMostCandidates", std::min(op.most_candidates, scores[2]));
  writer.flag("kIsCentered", op.center_point_box);
  writer.function("float iou_threshold()", spell(op.iou_threshold));
  writer.function("float score_threshold()", spell(op.score_threshold));
  writer.function("float side_offset()", spell(op.side_offset));
  writer.function("float eta()", spell(op.eta));
  const Extent groups = step.inputs[1].shape[0] * scores[1];
  Kernel kernel = writer.finish([groups](int64_t batch) { return groups.at(batch); });
  kernel.workspace_bytes = groups.at(step.max_batch) * slots * static_cast<int64_t>(sizeof(Suppress::Box));
  return kernel;
}

}  // namespace

void add_suppression_tactics(Table& table, const Target& target) {
  const auto offer = [target](const Step& step) -> std::optional<Offer> {
    // The time depends on the data; this is for a few hundred candidates.
    constexpr double kTypicalCycles = 30000;
    if (step.op.as<Suppress>() == nullptr) return std::nullopt;
    // A block reads its class's scores several times, so a copy that puts them side by side pays.
    return Offer{microseconds_for(kTypicalCycles, step, target), {{}, {Need::Order::kRowMajor}}};
  };
  table.add({"suppress", offer, make_suppress});
}

}  // namespace kiln::cuda
