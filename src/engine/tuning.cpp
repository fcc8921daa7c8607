#include "engine/tuning.h"

#include <cmath>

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

/// The cost model's favourite stays unless another is faster by more than the noise.
std::string pick_winner(const OpenChoice& choice, const std::map<std::string, double>& microseconds) {
  constexpr double kNoise = 0.01;
  const auto fastest =
      std::ranges::min_element(microseconds, {}, [](const auto& entry) { return entry.second; });
  const auto favourite = microseconds.find(choice.offers[0].tactic);
  const bool stays = favourite != microseconds.end() && favourite->second <= fastest->second * (1 + kNoise);
  return (stays ? favourite : fastest)->first;
}

bool is_offered(const OpenChoice& choice, const Timing* timing) {
  return timing != nullptr && std::ranges::count(choice.offers, timing->tactic, &Offer::tactic) > 0;
}

/// Where a problem is kept if the limit ruled some of its tactics out, so that other builds still time those.
std::string limited_problem_of(const Step& step, int64_t workspace_limit) {
  return fmt::format("{}, within a workspace of {} bytes", problem_of(step), workspace_limit);
}

/// The choices that are worth timing and have no pin, with their plausible offers.
std::vector<OpenChoice> find_unsettled(const std::vector<OpenChoice>& choices, const PinnedTactics& pinned) {
  // Compiling is most of the cost of tuning, and estimates are seldom so wrong that more would win.
  constexpr double kWorstRatio = 2;
  constexpr size_t kMostOffers = 8;
  std::vector<OpenChoice> unsettled;
  for (OpenChoice choice : choices) {
    if (pinned.contains(choice.step.name)) continue;
    keep_plausible(choice.offers, kWorstRatio);
    choice.offers.resize(std::min(choice.offers.size(), kMostOffers));
    if (choice.offers.size() > 1) unsettled.push_back(std::move(choice));
  }
  return unsettled;
}

void drop_unused_pins(PinnedTactics& pinned, const Plan& plan) {
  for (const Step& step : plan.steps) {
    if (const auto pin = pinned.find(step.name); pin != pinned.end() && pin->second != step.tactic)
      pinned.erase(pin);
  }
}

/// An architecture that was asked for by name is timed on the first GPU of that kind.
Device device_to_time(const Device& device) {
  if (!device.target.gpu || device.ordinal) return device;
  return with_subject(fmt::format("--tune needs an {} card", device.target.name()), [&] {
    for (int ordinal = 0;; ++ordinal) {
      if (cuda::target_of_device(ordinal).architecture == device.target.gpu->architecture)
        return Device{device.target, ordinal};
    }
  });
}

}  // namespace

void keep_plausible(std::vector<Offer>& offers, double worst_ratio) {
  std::ranges::stable_sort(offers, {}, &Offer::microseconds);
  const double limit = worst_ratio * offers.at(0).microseconds;
  std::erase_if(offers, [&](const Offer& offer) { return offer.microseconds > limit; });
}

std::vector<Timing> time_choices(const BatchedGraph& lowered, const Backend& backend,
                                 std::span<const OpenChoice> choices,
                                 std::optional<int64_t> workspace_limit) {
  // Trial n gives every choice its n-th offer.
  size_t trials = 0;
  for (const OpenChoice& choice : choices) trials = std::max(trials, choice.offers.size());
  std::vector<Plan> plans;
  Plan all_steps;
  for (size_t trial = 0; trial < trials; ++trial) {
    PinnedTactics pinned;
    for (const auto& [step, offers] : choices) pinned[step.name] = offers[trial % offers.size()].tactic;
    std::ranges::copy(plans.emplace_back(make_plan(lowered, backend, pinned, workspace_limit)).steps,
                      std::back_inserter(all_steps.steps));
  }
  const MachineCode code = backend.compile(all_steps, {});

  // Noise only ever adds time, so each tactic keeps its best, over the trials and over equal layers.
  std::map<std::string, std::string> problems;
  for (const OpenChoice& choice : choices) problems[choice.step.name] = problem_of(choice.step);
  std::map<std::string, Timing> timings;
  Progress progress("timing tactics", std::ssize(plans));
  for (const Plan& plan : plans) {
    StepTimes times = time_plan(plan, *backend.load(plan, code));
    for (const Step& step : plan.steps) {
      const auto problem = problems.find(step.name);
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
  for (const OpenChoice& choice : choices) {
    Timing& timing = result.emplace_back(timings.at(problems.at(choice.step.name)));
    timing.tactic = pick_winner(choice, timing.microseconds);
  }
  return result;
}

PinnedTactics timed_tactics(const EngineContents& engine, const Device& device,
                            const std::filesystem::path& cache_path, bool tune) {
  const std::string target = device.target.name();
  TimingCache cache = tune ? TimingCache::read_if_present(cache_path) : TimingCache::read(cache_path);
  const std::unique_ptr<Backend> backend = create_backend(device);
  const BatchedGraph lowered = lower_for_batches(engine.graph, engine.input_shapes, backend->stores_fp16());
  const std::vector<OpenChoice> choices = list_choices(lowered, *backend);
  const std::optional<int64_t> limit = engine.workspace_limit;
  const auto usable_winners = [&] {
    PinnedTactics pinned;
    for (const OpenChoice& choice : choices) {
      const Timing* timing = limit ? cache.find(target, limited_problem_of(choice.step, *limit)) : nullptr;
      if (!is_offered(choice, timing)) timing = cache.find(target, problem_of(choice.step));
      if (is_offered(choice, timing)) pinned[choice.step.name] = timing->tactic;
    }
    if (limit) drop_unused_pins(pinned, make_plan(lowered, *backend, pinned, limit));
    return pinned;
  };
  const std::vector<OpenChoice> unsettled = find_unsettled(choices, usable_winners());

  if (tune && !unsettled.empty()) {
    const std::vector<Timing> timings =
        time_choices(lowered, *create_backend(device_to_time(device)), unsettled, limit);
    // What another process has settled meanwhile stays, so that both engines follow from the file.
    cache = TimingCache::update(cache_path, [&](TimingCache& latest) {
      for (size_t i = 0; i < unsettled.size(); ++i) {
        const Step& step = unsettled[i].step;
        const auto was_timed = [&](const Offer& offer) {
          return timings[i].microseconds.contains(offer.tactic);
        };
        const bool is_limited = limit && !std::ranges::all_of(unsettled[i].offers, was_timed);
        const std::string problem = is_limited ? limited_problem_of(step, *limit) : problem_of(step);
        if (!is_offered(unsettled[i], latest.find(target, problem))) latest.set(target, problem, timings[i]);
      }
    });
    log_note("timed {} of {} layers on {}; the results are in {}", unsettled.size(), choices.size(),
             timings[0].device, cache_path.string());
  } else if (!unsettled.empty()) {
    log_note(
        "{} has no timings on {} for {} of {} layers, which take the cost model's choice; --tune adds them",
        cache_path.string(), target, unsettled.size(), choices.size());
  }
  return usable_winners();
}

}  // namespace kiln
