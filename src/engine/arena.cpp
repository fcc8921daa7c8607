#include "engine/arena.h"

#include <algorithm>

namespace kiln {
namespace {

struct Tenant {
  int buffer = 0;
  int64_t bytes = 0;
  size_t first_step = SIZE_MAX;
  size_t last_step = 0;
};

std::vector<Tenant> find_tenants(const Plan& plan) {
  std::vector<Tenant> tenants(plan.buffers.size());
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for (const auto* operands : {&plan.steps[step].inputs, &plan.steps[step].outputs}) {
      for (const Operand& operand : *operands) {
        if (operand.buffer < 0 || plan.buffers[operand.buffer].kind != Buffer::Kind::kArena) continue;
        Tenant& tenant = tenants[operand.buffer];
        const int64_t bytes =
            round_up(plan.buffers[operand.buffer].bytes.at(plan.max_batch), kArenaAlignment);
        tenant = {operand.buffer, bytes, std::min(tenant.first_step, step), step};
      }
    }
  }
  std::erase_if(tenants, [](const Tenant& tenant) { return tenant.bytes == 0; });
  return tenants;
}

}  // namespace

void place_in_arena(Plan& plan) {
  // Largest first, each at the lowest offset that is free for its whole life.
  std::vector<Tenant> tenants = find_tenants(plan);
  std::ranges::stable_sort(tenants, std::greater(), &Tenant::bytes);
  using Range = std::pair<int64_t, int64_t>;
  std::vector<std::vector<Range>> taken_at_step(plan.steps.size());
  for (const Tenant& tenant : tenants) {
    const auto life =
        std::span(taken_at_step).subspan(tenant.first_step, tenant.last_step - tenant.first_step + 1);
    std::vector<Range> taken;
    for (const std::vector<Range>& ranges : life) taken.insert(taken.end(), ranges.begin(), ranges.end());
    std::ranges::sort(taken);
    int64_t offset = 0;
    for (const auto& [start, end] : taken) {
      if (start >= offset + tenant.bytes) break;
      offset = std::max(offset, end);
    }
    for (std::vector<Range>& ranges : life) ranges.emplace_back(offset, offset + tenant.bytes);
    plan.buffers[tenant.buffer].place = offset;
    plan.arena_bytes = std::max(plan.arena_bytes, offset + tenant.bytes);
  }
}

}  // namespace kiln
