#include "engine/arena.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "engine/lanes.h"

namespace kiln {
namespace {

/// Its steps are counted as Turn::position is.
struct Tenant {
  int buffer = 0;
  int64_t bytes = 0;
  size_t first_step = SIZE_MAX;
  size_t last_step = 0;
};

std::vector<Tenant> find_tenants(const Plan& plan, std::span<const Turn> turns) {
  std::vector<Tenant> tenants(plan.buffers.size());
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for (const auto* operands : {&plan.steps[step].inputs, &plan.steps[step].outputs}) {
      for (const Operand& operand : *operands) {
        if (operand.buffer < 0 || plan.buffers[operand.buffer].kind != Buffer::Kind::kArena) continue;
        Tenant& tenant = tenants[operand.buffer];
        const int64_t bytes =
            round_up(plan.buffers[operand.buffer].bytes.at(plan.max_batch), kArenaAlignment);
        tenant = {operand.buffer, bytes, std::min(tenant.first_step, turns[step].position),
                  std::max(tenant.last_step, turns[step].last_beside)};
      }
    }
  }
  std::erase_if(tenants, [](const Tenant& tenant) { return tenant.bytes == 0; });
  return tenants;
}

/// Ranges of bytes in rising order, joined wherever they touch.
class ByteRanges {
 public:
  bool empty() const { return ranges_.empty(); }
  int64_t end() const { return ranges_.back().end; }

  void add(int64_t start, int64_t end) {
    const auto first = std::ranges::lower_bound(ranges_, start, {}, &Range::end);
    const auto last = std::ranges::upper_bound(first, ranges_.end(), end, {}, &Range::start);
    if (first == last) {
      ranges_.insert(first, {start, end});
      return;
    }
    *first = {std::min(start, first->start), std::max(end, std::prev(last)->end)};
    ranges_.erase(std::next(first), last);
  }

  /// The end of the first range that is in the way of so many bytes at `offset`; with none, `offset`.
  int64_t skip_obstacle(int64_t offset, int64_t bytes) const {
    const auto next = std::ranges::upper_bound(ranges_, offset, {}, &Range::end);
    return next != ranges_.end() && next->start < offset + bytes ? next->end : offset;
  }

 private:
  struct Range {
    int64_t start;
    int64_t end;
  };

  std::vector<Range> ranges_;
};

/// Which bytes are taken at which steps. It is a segment tree over the steps, so that placing a tenant costs
/// little however long it lives and however many live beside it.
class Occupancy {
 public:
  explicit Occupancy(size_t steps) : leaves_(std::bit_ceil(steps)), periods_(2 * leaves_) {}

  /// Takes and returns the lowest offset that is free for the tenant's whole life.
  int64_t place(const Tenant& tenant) {
    std::vector<const ByteRanges*> taken;
    for_each_period(tenant, [&](const Period& period, bool is_within_life) {
      const ByteRanges& ranges = is_within_life ? period.at_some_step : period.throughout;
      if (!ranges.empty()) taken.push_back(&ranges);
    });
    const int64_t offset = find_gap(taken, tenant.bytes);
    for_each_period(tenant, [&](Period& period, bool is_within_life) {
      period.at_some_step.add(offset, offset + tenant.bytes);
      if (is_within_life) period.throughout.add(offset, offset + tenant.bytes);
    });
    return offset;
  }

 private:
  /// A node of the tree. What is taken throughout a period is not repeated in its halves.
  struct Period {
    ByteRanges throughout;
    ByteRanges at_some_step;
  };

  /// Visits the fewest periods that make up the tenant's life, and those that contain them.
  template <class Visit>
  void for_each_period(const Tenant& tenant, const Visit& visit, size_t index = 1) {
    const size_t length = leaves_ >> (std::bit_width(index) - 1);
    const size_t first = index * length - leaves_;
    const bool is_within_life = tenant.first_step <= first && first + length - 1 <= tenant.last_step;
    visit(periods_[index], is_within_life);
    if (is_within_life) return;
    if (tenant.first_step < first + length / 2) for_each_period(tenant, visit, 2 * index);
    if (tenant.last_step >= first + length / 2) for_each_period(tenant, visit, 2 * index + 1);
  }

  static int64_t find_gap(std::span<const ByteRanges* const> taken, int64_t bytes) {
    // Among hundreds of scattered neighbours, a search to the end would take quadratic time.
    constexpr int kMostRounds = 64;
    int64_t offset = 0;
    for (int round = 0; round < kMostRounds; ++round) {
      const int64_t tried = offset;
      for (const ByteRanges* ranges : taken) offset = ranges->skip_obstacle(offset, bytes);
      if (offset == tried) return offset;
    }
    for (const ByteRanges* ranges : taken) offset = std::max(offset, ranges->end());
    return offset;
  }

  size_t leaves_;
  std::vector<Period> periods_;
};

int64_t most_live_bytes(const Plan& plan) {
  std::vector<Turn> serial;
  for (size_t step = 0; step < plan.steps.size(); ++step) serial.push_back({step, step});
  Ints growth(plan.steps.size() + 1);
  for (const Tenant& tenant : find_tenants(plan, serial)) {
    growth[tenant.first_step] += tenant.bytes;
    growth[tenant.last_step + 1] -= tenant.bytes;
  }
  std::partial_sum(growth.begin(), growth.end(), growth.begin());
  return std::ranges::max(growth);
}

int64_t port_bytes(const Plan& plan) {
  int64_t bytes = 0;
  for (const auto* ports : {&plan.inputs, &plan.outputs}) {
    for (const Layout& port : *ports) bytes += plan.buffers[port.buffer].bytes.at(plan.max_batch);
  }
  return bytes;
}

}  // namespace

void place_in_arena(Plan& plan) {
  // Largest first, so that the small ones fill the gaps.
  std::vector<Tenant> tenants = find_tenants(plan, find_turns(plan));
  std::ranges::stable_sort(tenants, std::greater(), &Tenant::bytes);
  Occupancy occupancy(plan.steps.size());
  plan.arena_bytes = 0;
  for (const Tenant& tenant : tenants) {
    const int64_t offset = occupancy.place(tenant);
    plan.buffers[tenant.buffer].place = offset;
    plan.arena_bytes = std::max(plan.arena_bytes, offset + tenant.bytes);
  }
}

void place_within_budget(Plan& plan) {
  constexpr double kMostOverhead = 1.3;
  place_in_arena(plan);
  if (plan.lanes == 1) return;
  const int64_t ports = port_bytes(plan);
  const auto live = static_cast<double>(most_live_bytes(plan) + ports);
  if (static_cast<double>(plan.arena_bytes + ports) <= kMostOverhead * live) return;
  use_one_lane(plan);
  place_in_arena(plan);
}

}  // namespace kiln
