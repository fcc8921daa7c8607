#include "engine/arena_usage.h"

namespace kiln {
namespace {

std::vector<ArenaUsage::Buffer> list_buffers(const PlannedNetwork& planned) {
  const Plan& plan = planned.plan;
  std::vector<ArenaUsage::Buffer> listed;
  std::vector<std::optional<size_t>> positions(plan.buffers.size());
  const auto use = [&](const Operand& operand, size_t step) -> ArenaUsage::Buffer* {
    if (operand.buffer < 0) return nullptr;
    const Buffer& buffer = plan.buffers[operand.buffer];
    const int64_t bytes = buffer.bytes.at(plan.max_batch);
    if (buffer.kind != Buffer::Kind::kArena || bytes == 0) return nullptr;
    std::optional<size_t>& position = positions[operand.buffer];
    if (!position) {
      position = listed.size();
      listed.push_back({.offset = buffer.place, .bytes = bytes, .first_layer = step});
    }
    listed[*position].last_layer = step;
    return &listed[*position];
  };
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for (const Operand& input : plan.steps[step].inputs) use(input, step);
    for (const Operand& output : plan.steps[step].outputs) {
      if (ArenaUsage::Buffer* buffer = use(output, step))
        buffer->tensors.push_back(planned.name_of(output.value));
    }
  }
  return listed;
}

}  // namespace

ArenaUsage arena_usage(const PlannedNetwork& planned) {
  ArenaUsage usage = {.buffers = list_buffers(planned)};
  std::vector<int64_t> growth(planned.plan.steps.size() + 1);
  for (const ArenaUsage::Buffer& buffer : usage.buffers) {
    growth[buffer.first_layer] += buffer.bytes;
    growth[buffer.last_layer + 1] -= buffer.bytes;
  }
  int64_t live = 0;
  for (size_t step = 0; step < growth.size(); ++step) {
    live += growth[step];
    if (live <= usage.peak_bytes) continue;
    usage.peak_bytes = live;
    usage.peak_layer = step;
  }
  for (const ArenaUsage::Buffer& buffer : usage.buffers) {
    if (buffer.first_layer <= usage.peak_layer && usage.peak_layer <= buffer.last_layer)
      usage.alignment_bytes += round_up(buffer.bytes, kArenaAlignment) - buffer.bytes;
  }
  usage.fragmentation_bytes = planned.plan.arena_bytes - usage.peak_bytes - usage.alignment_bytes;
  return usage;
}

}  // namespace kiln
