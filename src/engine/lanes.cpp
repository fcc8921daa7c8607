#include "engine/lanes.h"

#include <ranges>

#include "engine/dataflow.h"

namespace kiln {
namespace {

constexpr size_t kNone = SIZE_MAX;
/// Steps that keep more of the device busy could only take it from the critical path.
constexpr double kMostBusyShare = 0.98;

/// For each lane, how many of the plan's first steps are known to have ended if they are on that lane.
class VectorClock {
 public:
  explicit VectorClock(int lanes) : counts_(lanes) {}

  size_t count(int lane) const { return counts_[lane]; }
  bool has_seen(size_t step, int lane) const { return counts_[lane] > step; }
  void see(size_t step, int lane) { counts_[lane] = step + 1; }
  void merge(const VectorClock& other) {
    for (size_t i = 0; i < counts_.size(); ++i) counts_[i] = std::max(counts_[i], other.counts_[i]);
  }

 private:
  std::vector<size_t> counts_;
};

/// A run of steps off the critical path, each of which reads the one before.
struct Branch {
  size_t last_step = 0;
  double microseconds = 0;
  std::optional<int> lane;
};

/// Tracing compares each reader of a buffer with each of its writers, which must not make planning quadratic.
bool is_quick_to_trace(const Plan& plan) {
  constexpr size_t kMostPairsPerStep = 256;
  std::vector<size_t> writers(plan.buffers.size());
  size_t pairs = 0;
  for (const Step& step : plan.steps) {
    for (const Operand& input : step.inputs) pairs += input.buffer < 0 ? 0 : writers[input.buffer];
    for (const Operand& output : step.outputs) ++writers[output.buffer];
  }
  return pairs <= kMostPairsPerStep * plan.steps.size();
}

class Scheduler {
 public:
  Scheduler(Plan& plan, const Backend& backend)
      : plan_(plan),
        backend_(backend),
        sources_(trace_dataflow(plan)),
        branch_of_(plan.steps.size(), kNone) {}

  void run() && {
    find_branches();
    choose_lanes();
    add_waits();
  }

 private:
  std::vector<bool> find_critical_path() const {
    std::vector<double> ends(plan_.steps.size());
    const auto end_of = [&](size_t step) { return ends[step]; };
    std::vector<size_t> last_sources(ends.size(), kNone);
    for (size_t i = 0; i < ends.size(); ++i) {
      if (!sources_[i].steps.empty()) last_sources[i] = std::ranges::max(sources_[i].steps, {}, end_of);
      ends[i] = (last_sources[i] == kNone ? 0 : ends[last_sources[i]]) + plan_.steps[i].microseconds;
    }
    std::vector<bool> is_critical(ends.size());
    for (size_t i = std::ranges::max_element(ends) - ends.begin(); i != kNone; i = last_sources[i])
      is_critical[i] = true;
    return is_critical;
  }

  void find_branches() {
    const std::vector<bool> is_critical = find_critical_path();
    const auto ends_branch = [&](size_t step) {
      return branch_of_[step] != kNone && branches_[branch_of_[step]].last_step == step;
    };
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const Step& step = plan_.steps[i];
      if (is_critical[i] || backend_.busy_share(step) > kMostBusyShare || backend_.workspace_bytes(step) > 0)
        continue;
      const auto latest_first = std::views::reverse(sources_[i].steps);
      const auto before = std::ranges::find_if(latest_first, ends_branch);
      branch_of_[i] = before == latest_first.end() ? branches_.size() : branch_of_[*before];
      Branch& branch = branch_of_[i] < branches_.size() ? branches_[branch_of_[i]] : branches_.emplace_back();
      branch.last_step = i;
      branch.microseconds += step.microseconds;
    }
  }

  /// Each branch takes the side lane on which it can start first.
  void choose_lanes() {
    std::vector<double> ends(plan_.steps.size());
    std::vector<double> booked_until(backend_.lanes());
    for (size_t i = 0; i < ends.size(); ++i) {
      Step& step = plan_.steps[i];
      double start = 0;
      for (const size_t source : sources_[i].steps) start = std::max(start, ends[source]);
      Branch* branch = branch_of_[i] == kNone ? nullptr : &branches_[branch_of_[i]];
      if (branch == nullptr) {
        start = std::max(start, booked_until[0]);
        booked_until[0] = start + step.microseconds;
      } else {
        if (!branch->lane) {
          const auto lane = std::ranges::min_element(booked_until.begin() + 1, booked_until.end(), {},
                                                     [&](double until) { return std::max(until, start); });
          start = std::max(start, *lane);
          *lane = start + branch->microseconds;
          branch->lane = static_cast<int>(lane - booked_until.begin());
        }
        step.lane = *branch->lane;
        plan_.lanes = std::max(plan_.lanes, step.lane + 1);
      }
      ends[i] = start + step.microseconds;
    }
  }

  /// Only for what the step's lane has not waited for already.
  void add_waits() {
    std::vector<VectorClock> of_lanes(plan_.lanes, VectorClock(plan_.lanes));
    std::vector<VectorClock> of_steps;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      Step& step = plan_.steps[i];
      VectorClock& clock = of_lanes[step.lane];
      for (const size_t source : std::views::reverse(sources_[i].steps)) {
        if (clock.has_seen(source, plan_.steps[source].lane)) continue;
        step.waits_for.push_back(source);
        clock.merge(of_steps[source]);
      }
      clock.see(i, step.lane);
      of_steps.push_back(clock);
    }
  }

  Plan& plan_;
  const Backend& backend_;
  std::vector<StepSources> sources_;
  std::vector<Branch> branches_;
  /// By step.
  std::vector<size_t> branch_of_;
};

/// When a step is expected to start, and what has ended by then.
struct Start {
  size_t step;
  double microseconds;
  VectorClock clock;
};

std::vector<Start> list_starts(const Plan& plan) {
  std::vector<Start> starts;
  std::vector<size_t> tails(plan.lanes, kNone);
  for (const Step& step : plan.steps) {
    Start start = {starts.size(), 0, VectorClock(plan.lanes)};
    const auto follow = [&](size_t before) {
      start.microseconds =
          std::max(start.microseconds, starts[before].microseconds + plan.steps[before].microseconds);
      start.clock.merge(starts[before].clock);
    };
    if (tails[step.lane] != kNone) follow(tails[step.lane]);
    std::ranges::for_each(step.waits_for, follow);
    start.clock.see(start.step, step.lane);
    tails[step.lane] = start.step;
    starts.push_back(std::move(start));
  }
  std::ranges::stable_sort(starts, {}, &Start::microseconds);
  return starts;
}

}  // namespace

void assign_lanes(Plan& plan, const Backend& backend) {
  if (backend.lanes() > 1 && plan.steps.size() > 1 && is_quick_to_trace(plan)) Scheduler(plan, backend).run();
}

void use_one_lane(Plan& plan) {
  plan.lanes = 1;
  for (Step& step : plan.steps) {
    step.lane = 0;
    step.waits_for.clear();
  }
}

std::vector<Turn> find_turns(const Plan& plan) {
  const std::vector<Start> starts = list_starts(plan);
  std::vector<Turn> turns(starts.size());
  // By position: what every step from there on has seen of one lane.
  std::vector<size_t> seen_by_all(starts.size());
  for (int lane = 0; lane < plan.lanes; ++lane) {
    size_t least = kNone;
    for (size_t position = starts.size(); position-- > 0;)
      seen_by_all[position] = least = std::min(least, starts[position].clock.count(lane));
    for (size_t position = 0; position < starts.size(); ++position) {
      const size_t step = starts[position].step;
      if (plan.steps[step].lane != lane) continue;
      const size_t first_after = std::ranges::upper_bound(seen_by_all, step) - seen_by_all.begin();
      turns[step] = {position, std::max(first_after, position + 1) - 1};
    }
  }
  return turns;
}

}  // namespace kiln
