#include "engine/trials.h"

#include <cmath>
#include <set>

#include "base/log.h"

namespace kiln {
namespace {

struct StepTimes {
  std::string device;
  /// By step name, each with the copies that feed it.
  std::map<std::string, double> microseconds;
};

StepTimes time_plan(const Plan& plan, const Program& program) {
  // An idle device lowers its clock.
  constexpr double kWarmUpMs = 30;
  const std::unique_ptr<Executor> executor = program.create_executor(0);
  std::vector<Tensor> tensors;
  const auto add = [&](const Layout& port) {
    return tensors.emplace_back(random_tensor(port.type, at_batch(port.shape, plan.max_batch), 0)).data();
  };
  std::vector<const void*> inputs(plan.inputs.size());
  std::vector<void*> outputs(plan.outputs.size());
  std::ranges::transform(plan.inputs, inputs.begin(), add);
  std::ranges::transform(plan.outputs, outputs.begin(), add);
  executor->run(plan.max_batch, inputs, outputs);
  for (double spent = 0; spent < kWarmUpMs;) spent += std::max(executor->time_runs(1), kWarmUpMs / 1000);

  StepTimes times = {executor->device_name()};
  const std::vector<double> milliseconds = executor->time_steps();
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const std::string& name = plan.steps[i].name;
    times.microseconds[name] += 1000 * milliseconds[i];
    if (const size_t suffix = name.rfind("/copy"); suffix != std::string::npos)
      times.microseconds[name.substr(0, suffix)] += 1000 * milliseconds[i];
  }
  return times;
}

/// Choices that share no part, so that one plan can have them all.
struct Round {
  std::vector<const OpenChoice*> choices;
  std::set<std::string> parts;
};

std::vector<Round> arrange_rounds(std::span<const OpenChoice> choices) {
  std::vector<Round> rounds;
  for (const OpenChoice& choice : choices) {
    const std::span<const Step> parts = choice.step.all_parts();
    const auto free = std::ranges::find_if(rounds, [&](const Round& round) {
      return std::ranges::none_of(parts, [&](const Step& part) { return round.parts.contains(part.name); });
    });
    Round& round = free != rounds.end() ? *free : rounds.emplace_back();
    round.choices.push_back(&choice);
    for (const Step& part : parts) round.parts.insert(part.name);
  }
  return rounds;
}

/// A pin names a chain by its last part, where others may end too. Those stay out if their parts are pinned.
PinnedTactics pin_feeders(const Round& round, std::span<const OpenChoice> steps) {
  std::set<ValueId> inputs;
  for (const OpenChoice* choice : round.choices) {
    if (choice->step.parts.empty()) continue;
    for (const Operand& input : choice->step.inputs) inputs.insert(input.value);
  }
  PinnedTactics pinned;
  for (const auto& [step, offers] : steps) {
    if (inputs.contains(step.outputs[0].value) && !offers.empty())
      pinned[step.name] = std::ranges::min_element(offers, {}, &Offer::microseconds)->tactic;
  }
  return pinned;
}

/// Trial n of a round gives each of its choices the n-th offer.
std::vector<Plan> plan_trials(const BatchedGraph& lowered, const Backend& backend,
                              std::span<const OpenChoice> choices, std::optional<int64_t> workspace_limit) {
  const std::vector<OpenChoice> steps = list_choices(lowered, backend, Chaining::kForbidden);
  std::vector<Plan> plans;
  for (const Round& round : arrange_rounds(choices)) {
    size_t trials = 0;
    for (const OpenChoice* choice : round.choices) trials = std::max(trials, choice->offers.size());
    PinnedTactics pinned = pin_feeders(round, steps);
    for (size_t trial = 0; trial < trials; ++trial) {
      for (const OpenChoice* choice : round.choices)
        pinned[choice->step.name] = choice->offers[trial % choice->offers.size()].tactic;
      plans.push_back(make_plan(lowered, backend, pinned, workspace_limit));
    }
  }
  return plans;
}

/// What tells a step from those that it overlaps.
ValueIds results_of(const Step& step) {
  ValueIds results;
  for (const Step& part : step.all_parts()) results.push_back(part.outputs[0].value);
  return results;
}

}  // namespace

void keep_plausible(std::vector<Offer>& offers, double worst_ratio) {
  std::ranges::stable_sort(offers, {}, &Offer::microseconds);
  const double limit = worst_ratio * offers.at(0).microseconds;
  std::erase_if(offers, [&](const Offer& offer) { return offer.microseconds > limit; });
}

std::string pick_winner(std::span<const Offer> offers, const std::map<std::string, double>& microseconds) {
  constexpr double kNoise = 0.01;
  if (microseconds.empty()) return {};
  const auto fastest =
      std::ranges::min_element(microseconds, {}, [](const auto& entry) { return entry.second; });
  const auto favourite = microseconds.find(offers[0].tactic);
  const bool stays = favourite != microseconds.end() && favourite->second <= fastest->second * (1 + kNoise);
  return (stays ? favourite : fastest)->first;
}

std::vector<Timing> time_choices(const BatchedGraph& lowered, const Backend& backend,
                                 std::span<const OpenChoice> choices,
                                 std::optional<int64_t> workspace_limit) {
  const std::vector<Plan> plans = plan_trials(lowered, backend, choices, workspace_limit);
  Plan all_steps;
  for (const Plan& plan : plans) std::ranges::copy(plan.steps, std::back_inserter(all_steps.steps));
  const MachineCode code = backend.compile(all_steps, {});

  // Noise only ever adds time, so each tactic keeps its best, over the trials and over equal layers.
  std::map<std::pair<std::string, ValueIds>, std::string> problems;
  for (const auto& [step, offers] : choices) problems[{step.name, results_of(step)}] = problem_of(step);
  std::map<std::string, Timing> timings;
  Progress progress("timing tactics", std::ssize(plans));
  for (const Plan& plan : plans) {
    StepTimes times = time_plan(plan, *backend.load(plan, code));
    for (const Step& step : plan.steps) {
      const auto problem = problems.find({step.name, results_of(step)});
      if (problem == problems.end()) continue;
      Timing& timing = timings[problem->second];
      timing.device = times.device;
      const double rounded = std::round(100 * times.microseconds[step.name]) / 100;
      double& best = timing.microseconds.try_emplace(step.tactic, rounded).first->second;
      best = std::min(best, rounded);
    }
    progress.advance();
  }

  std::vector<Timing> result;
  for (const auto& [step, offers] : choices) {
    Timing& timing = result.emplace_back(timings[problem_of(step)]);
    timing.tactic = pick_winner(offers, timing.microseconds);
  }
  return result;
}

}  // namespace kiln
