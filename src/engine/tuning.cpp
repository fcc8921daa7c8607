#include "engine/tuning.h"

#include <ranges>
#include <set>

#include "base/log.h"
#include "engine/merging.h"

namespace kiln {
namespace {

bool is_offered(const OpenChoice& choice, const Timing* timing) {
  return timing != nullptr && std::ranges::count(choice.offers, timing->tactic, &Offer::tactic) > 0;
}

const Offer& cheapest(const OpenChoice& choice) {
  return *std::ranges::min_element(choice.offers, {}, &Offer::microseconds);
}

/// Where a problem is kept if the limit ruled some of its tactics out, so that other builds still time those.
std::string limited_problem_of(const Step& step, int64_t workspace_limit) {
  return fmt::format("{}, within a workspace of {} bytes", problem_of(step), workspace_limit);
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

class Tuner {
 public:
  Tuner(const EngineContents& engine, const Backend& backend, std::string target)
      : backend_(backend),
        target_(std::move(target)),
        limit_(engine.workspace_limit),
        lowered_(lower_for_batches(engine.graph, engine.input_shapes, backend.stores_fp16())) {
    merge_where_faster(lowered_, backend);
    steps_ = list_choices(lowered_, backend, Chaining::kForbidden);
    for (const OpenChoice& choice : steps_) by_name_[choice.step.name] = &choice;
    chains_ = list_chains(lowered_, backend);
    for (OpenChoice& chain : chains_) {
      double apart = 0;
      for (const Step& part : chain.step.parts) apart += cheapest(*by_name_.at(part.name)).microseconds;
      // First, so that it wins a tie, as it does in the planner.
      chain.offers.insert(chain.offers.begin(), {.microseconds = apart, .tactic = kApart});
    }
  }

  size_t layer_count() const { return steps_.size(); }

  PinnedTactics winners(const TimingCache& cache) const {
    PinnedTactics pinned = winners_alone(cache);
    const auto is_timed = [&](const OpenChoice& chain) { return find(cache, chain) != nullptr; };
    if (!pinned.empty() || std::ranges::any_of(chains_, is_timed)) pin_chains(pinned, cache);
    if (limit_) drop_unused_pins(pinned, make_plan(lowered_, backend_, pinned, limit_));
    return pinned;
  }

  /// What is worth timing and is not in the cache, with its plausible offers. Chains come after their parts.
  std::vector<OpenChoice> find_unsettled(const TimingCache& cache) const {
    const std::vector<OpenChoice> chains = unsettled_chains(cache);
    std::set<std::string> parts;
    for (const OpenChoice& chain : chains) {
      for (const Step& part : chain.step.parts) parts.insert(part.name);
    }
    // Compiling is most of the cost of tuning, and estimates are seldom so wrong that more would win.
    constexpr double kWorstRatio = 2;
    constexpr size_t kMostOffers = 8;
    PinnedTactics settled = winners_alone(cache);
    if (limit_)
      drop_unused_pins(settled, make_plan(lowered_, backend_, settled, limit_, Chaining::kForbidden));
    std::vector<OpenChoice> unsettled;
    for (OpenChoice choice : steps_) {
      if (const auto pin = settled.find(choice.step.name); pin != settled.end())
        std::erase_if(choice.offers, [&](const Offer& offer) { return offer.tactic != pin->second; });
      keep_plausible(choice.offers, kWorstRatio);
      choice.offers.resize(std::min(choice.offers.size(), kMostOffers));
      if (choice.offers.size() > 1 || parts.contains(choice.step.name))
        unsettled.push_back(std::move(choice));
    }
    unsettled.insert(unsettled.end(), chains.begin(), chains.end());
    return unsettled;
  }

  /// A chain's time apart is that of its parts' winners.
  std::vector<Timing> time(std::span<const OpenChoice> unsettled, const Backend& timer) const {
    std::vector<OpenChoice> runnable(unsettled.begin(), unsettled.end());
    for (OpenChoice& choice : runnable)
      std::erase_if(choice.offers, [](const Offer& offer) { return offer.tactic == kApart; });
    std::vector<Timing> timings = time_choices(lowered_, timer, runnable, limit_);
    std::map<std::string, double> alone;
    for (size_t i = 0; i < timings.size(); ++i) {
      const auto& [step, offers] = unsettled[i];
      Timing& timing = timings[i];
      if (step.parts.empty()) {
        alone[step.name] = timing.microseconds.at(timing.tactic);
        continue;
      }
      double apart = 0;
      for (const Step& part : step.parts) apart += alone.at(part.name);
      timing.microseconds[kApart] = std::round(100 * apart) / 100;
      timing.device = timings[0].device;
      timing.tactic = pick_winner(offers, timing.microseconds);
    }
    return timings;
  }

  /// What another process has settled meanwhile stays, so that both engines follow from the file.
  void record(TimingCache& cache, const OpenChoice& choice, const Timing& timing) const {
    const auto was_timed = [&](const Offer& offer) { return timing.microseconds.contains(offer.tactic); };
    const bool is_limited = limit_ && !std::ranges::all_of(choice.offers, was_timed);
    const std::string problem =
        is_limited ? limited_problem_of(choice.step, *limit_) : problem_of(choice.step);
    if (!is_offered(choice, cache.find(target_, problem))) cache.set(target_, problem, timing);
  }

 private:
  /// Null unless the cache has a winner that this release offers.
  const Timing* find(const TimingCache& cache, const OpenChoice& choice) const {
    const Timing* timing = limit_ ? cache.find(target_, limited_problem_of(choice.step, *limit_)) : nullptr;
    if (!is_offered(choice, timing)) timing = cache.find(target_, problem_of(choice.step));
    return is_offered(choice, timing) ? timing : nullptr;
  }

  PinnedTactics winners_alone(const TimingCache& cache) const {
    PinnedTactics pinned;
    for (const OpenChoice& choice : steps_) {
      if (const Timing* timing = find(cache, choice)) pinned[choice.step.name] = timing->tactic;
    }
    return pinned;
  }

  /// Those whose estimate is near that of their parts or better, with kApart among their offers.
  std::vector<OpenChoice> unsettled_chains(const TimingCache& cache) const {
    constexpr double kWorstRatio = 1.4;
    constexpr size_t kMostTactics = 4;
    std::vector<OpenChoice> unsettled;
    for (OpenChoice chain : chains_) {
      if (find(cache, chain) != nullptr) continue;
      const double limit = kWorstRatio * cheapest(chain).microseconds;
      std::ranges::stable_sort(chain.offers, {}, &Offer::microseconds);
      size_t tactics = 0;
      std::erase_if(chain.offers, [&](const Offer& offer) {
        return offer.tactic != kApart && (offer.microseconds > limit || ++tactics > kMostTactics);
      });
      if (chain.offers.size() > 1) unsettled.push_back(std::move(chain));
    }
    return unsettled;
  }

  /// A chain's winner, and the time that it saves: as measured if the cache says, else as estimated.
  std::pair<std::string, double> verdict_on(const OpenChoice& chain, const TimingCache& cache) const {
    const Timing* timing = find(cache, chain);
    const Offer& offer = timing != nullptr ? *std::ranges::find(chain.offers, timing->tactic, &Offer::tactic)
                                           : cheapest(chain);
    if (timing != nullptr && timing->microseconds.contains(kApart) &&
        timing->microseconds.contains(offer.tactic))
      return {offer.tactic, timing->microseconds.at(kApart) - timing->microseconds.at(offer.tactic)};
    return {offer.tactic, chain.offers[0].microseconds - offer.microseconds};
  }

  /// Pins the chains that save most and share no part, and all else that the cost model could chain.
  void pin_chains(PinnedTactics& pinned, const TimingCache& cache) const {
    std::multimap<double, std::pair<const Step*, std::string>, std::greater<>> ranking;
    for (const OpenChoice& chain : chains_) {
      for (const Step& part : chain.step.parts)
        pinned.emplace(part.name, cheapest(*by_name_.at(part.name)).tactic);
      const auto [tactic, saving] = verdict_on(chain, cache);
      if (tactic != kApart) ranking.insert({saving, {&chain.step, tactic}});
    }
    std::set<std::string> taken;
    for (const auto& [chain, tactic] : std::views::values(ranking)) {
      if (std::ranges::any_of(chain->parts, [&](const Step& part) { return taken.contains(part.name); }))
        continue;
      for (const Step& part : chain->parts) {
        taken.insert(part.name);
        pinned.erase(part.name);
      }
      pinned[chain->name] = tactic;
    }
  }

  const Backend& backend_;
  std::string target_;
  std::optional<int64_t> limit_;
  BatchedGraph lowered_;
  /// Without chains.
  std::vector<OpenChoice> steps_;
  std::map<std::string, const OpenChoice*> by_name_;
  /// The first offer of each is kApart.
  std::vector<OpenChoice> chains_;
};

}  // namespace

PinnedTactics timed_tactics(const EngineContents& engine, const Backend& backend, const std::string& target,
                            const std::filesystem::path& cache_path, const BackendFactory& timer) {
  TimingCache cache = timer ? TimingCache::read_if_present(cache_path) : TimingCache::read(cache_path);
  const Tuner tuner(engine, backend, target);
  const std::vector<OpenChoice> unsettled = tuner.find_unsettled(cache);
  const auto layers =
      std::ranges::count_if(unsettled, [](const OpenChoice& choice) { return choice.step.parts.empty(); });
  if (timer && layers > 0) {
    const std::vector<Timing> timings = tuner.time(unsettled, *timer());
    cache = TimingCache::update(cache_path, [&](TimingCache& latest) {
      for (size_t i = 0; i < unsettled.size(); ++i) tuner.record(latest, unsettled[i], timings[i]);
    });
    log_note("timed {} of {} layers on {}; the results are in {}", layers, tuner.layer_count(),
             timings[0].device, cache_path.string());
  } else if (layers > 0) {
    log_note(
        "{} has no timings on {} for {} of {} layers, which take the cost model's choice; --tune adds them",
        cache_path.string(), target, layers, tuner.layer_count());
  }
  return tuner.winners(cache);
}

PinnedTactics timed_tactics(const EngineContents& engine, const Device& device,
                            const std::filesystem::path& cache_path, bool tune) {
  const BackendFactory timer = [&] { return create_backend(device_to_time(device)); };
  return timed_tactics(engine, *create_backend(device), device.target.full_name(), cache_path,
                       tune ? timer : nullptr);
}

}  // namespace kiln
