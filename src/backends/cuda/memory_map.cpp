#include "backends/cuda/memory_map.h"

#include "base/thread_pool.h"

namespace kiln::cuda {
namespace {

/// Adds a piece to an allocation of `total` bytes, and returns where it starts.
int64_t append(int64_t& total, int64_t bytes) {
  return std::exchange(total, total + round_up(bytes, kArenaAlignment));
}

}  // namespace

WeightMap::WeightMap(const Plan& plan, std::span<const Kernel> kernels) : tables(kernels.size()) {
  ThreadPool().for_each(std::ssize(kernels) * kMaxParts, [&](int64_t task, int /*thread*/) {
    const Kernel& kernel = kernels[task / kMaxParts];
    const size_t part = task % kMaxParts;
    const auto& pack = part < kernel.earlier_packs.size() ? kernel.earlier_packs[part] : kernel.pack;
    if (!pack) return;
    std::vector<Entry>& entries = tables[task / kMaxParts][part];
    for (Tensor& table : pack()) entries.push_back({std::move(table)});
    KILN_CHECK(entries.size() <= kMaxTables);
  });
  const auto place = [&](Entry& entry) {
    entry.offset = append(bytes, static_cast<int64_t>(entry.contents.byte_size()));
  };
  for (const Buffer& buffer : plan.buffers) place(constants.emplace_back(Entry{buffer.contents}));
  for (auto& parts : tables) {
    for (std::vector<Entry>& entries : parts) std::ranges::for_each(entries, place);
  }
}

WorkingMap::WorkingMap(const Plan& plan, int64_t workspace_bytes) {
  append(bytes, plan.arena_bytes);
  for (const Buffer& buffer : plan.buffers) {
    const bool is_port = buffer.kind == Buffer::Kind::kInput || buffer.kind == Buffer::Kind::kOutput;
    offsets.push_back(is_port ? append(bytes, buffer.bytes.at(plan.max_batch)) : buffer.place);
  }
  workspace_offset = append(bytes, workspace_bytes);
}

}  // namespace kiln::cuda
