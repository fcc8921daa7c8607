// Which layers and chains of layers run as pipelines, and at what cost.
#include <ranges>

#include "backends/cpu/conv_layer.h"
#include "backends/cpu/pipeline/pipeline.h"
#include "graph/ops/reduction.h"

namespace kiln::cpu {
namespace {

/// A step of a chain.
struct Part {
  const Step* step;
  const StageKind* kind;
  Offer offer;

  int64_t samples() const { return step->outputs[0].shape[0].at(step->max_batch); }
  int64_t channels() const { return step->outputs[0].shape[1].fixed; }
  int64_t height() const { return step->outputs[0].shape[2].fixed; }
  int64_t width() const { return step->outputs[0].shape[3].fixed; }
};

std::optional<Part> as_part(const Step& step) {
  if (step.is_quantized()) return std::nullopt;
  for (const StageKind* kind :
       {&kDepthwiseStage, &kPointwiseStage, &kFirstLayerStage, &kPoolingStage, &kResizingStage}) {
    if (std::optional<Offer> offer = kind->offer(step)) return Part{&step, kind, *std::move(offer)};
  }
  return std::nullopt;
}

/// Empty unless the chain can be a pipeline.
std::vector<Part> parts_of(const Step& chain) {
  std::vector<Part> parts;
  for (size_t i = 0; i < chain.parts.size(); ++i) {
    std::optional<Part> part = as_part(chain.parts[i]);
    if (!part || (i > 0 && (part->kind->comes_first || !chain.is_link(i, 0)))) return {};
    // Two 1x1 convolutions meet where a network is narrowest, which is the best place to end a chain.
    if (i > 0 && part->kind == &kPointwiseStage && parts.back().kind == &kPointwiseStage) return {};
    parts.push_back(*std::move(part));
  }
  // Threads share the last part's lines, which must not be too few for the work of the first.
  constexpr int64_t kMostShrinking = 4;
  if (parts.front().height() > kMostShrinking * parts.back().height()) return {};
  return parts;
}

/// On a small image the weights of a 1x1 convolution outweigh its input. If no later part mixes channels, the
/// threads then divide those rather than the lines: each reads only its own weights, and no line is made
/// twice.
bool is_sliced(std::span<const Part> parts) {
  const Part& first = parts.front();
  return first.kind == &kPointwiseStage && first.channels() >= 2 * first.height() * first.width() &&
         std::ranges::all_of(parts.subspan(1), &StageKind::is_channelwise, &Part::kind);
}

std::unique_ptr<Kernel> make_chain(const Step& chain) {
  constexpr int64_t kSliceChannels = 32;
  const std::vector<Part> parts = parts_of(chain);
  std::vector<Stages> slices(is_sliced(parts) ? ceil_div(parts[0].channels(), kSliceChannels) : 1);
  for (const Part& part : parts) {
    const int64_t most = slices.size() > 1 ? kSliceChannels : part.channels();
    for (int64_t i = 0; i < std::ssize(slices); ++i)
      part.kind->add(*part.step, {i * most, std::min(most, part.channels() - i * most)}, slices[i]);
  }
  return std::make_unique<Pipeline>(chain, std::move(slices));
}

WindowAxis vertical_window(const Step& step) {
  if (const auto* pool = step.op.as<Pool>()) return pool->geometry(step.input_shape(0)).height();
  const std::optional<ConvLayer> layer = ConvLayer::of(step);
  return layer ? layer->geometry.height() : WindowAxis();
}

/// The time to write a part's output to memory and read it back, with the wait between two steps.
double handing_over_microseconds(const Part& part) {
  constexpr double kCyclesPerVector = 16;
  constexpr double kCyclesPerStep = 6000;
  return (nominal_vectors(element_count(part.step->output_shape())) * kCyclesPerVector + kCyclesPerStep) /
         kCyclesPerMicrosecond;
}

/// What it costs to divide a chain among threads. A plan does not know how many: this is figured for two.
double dividing_microseconds(std::span<const Part> parts) {
  // Whatever comes next divides the lines, and finds half of each in the other core's cache.
  if (is_sliced(parts)) return handing_over_microseconds(parts.back()) / 2;
  const auto share = [](int64_t lines, const Part& part) {
    return static_cast<double>(lines) / static_cast<double>(part.samples() * part.height());
  };
  const double imbalance = share(parts.back().height() % 2, parts.back());
  double microseconds = 0;
  // The lines that both threads make.
  int64_t overlap = 0;
  for (const Part& part : std::views::reverse(parts)) {
    microseconds += part.offer.microseconds * (imbalance + share(overlap, part));
    const WindowAxis window = vertical_window(*part.step);
    overlap = std::max<int64_t>((overlap - 1) * window.stride + window.span(), 0);
  }
  return microseconds;
}

/// A band has pixels of only one sample, so with small images the weights are fetched more often.
double refetching_microseconds(const Part& part) {
  constexpr int64_t kPixelsPerFetch = 3;
  if (part.kind != &kPointwiseStage) return 0;
  return part.offer.microseconds * static_cast<double>((part.samples() - 1) * kPixelsPerFetch) /
         static_cast<double>(part.samples() * part.height() * part.width());
}

/// Compared with a step for each part.
double saved_microseconds(std::span<const Part> parts) {
  if (parts.size() == 1) return 0;
  double saved = -dividing_microseconds(parts);
  for (const Part& part : parts.first(parts.size() - 1)) saved += handing_over_microseconds(part);
  for (const Part& part : parts) saved -= refetching_microseconds(part);
  return saved;
}

std::optional<Offer> offer_chain(const Tactics& table, const Step& chain) {
  std::vector<Part> parts = parts_of(chain);
  if (parts.empty()) return std::nullopt;
  std::vector<Offer> needs;
  double apart = 0;
  for (Part& part : parts) {
    // A 1x1 convolution has the same loops here as in the tactic that it would take alone.
    if (part.kind == &kPointwiseStage)
      part.offer.microseconds =
          std::ranges::min(table.offers(*part.step), {}, &Offer::microseconds).microseconds;
    apart += part.offer.microseconds;
    needs.push_back(part.offer);
  }
  // The planner takes the chain that saves most first, even if its two halves together would save more.
  const std::span<const Part> all = parts;
  const double saved = saved_microseconds(all);
  for (size_t cut = 1; cut < all.size() && saved > 0; ++cut) {
    if (saved_microseconds(all.first(cut)) + saved_microseconds(all.subspan(cut)) > saved)
      return std::nullopt;
  }
  // The parts' own estimates leave out most of what is saved, so this approaches half of theirs at best.
  return chain_offer(chain, saved > 0 ? apart - saved * apart / (apart + 2 * saved) : apart - saved, needs);
}

void add_layer_tactic(Tactics& table, std::string name, const StageKind& kind) {
  table.add({std::move(name), kind.offer, [&kind](const Step& step) -> std::unique_ptr<Kernel> {
               std::vector<Stages> whole(1);
               kind.add(step, {0, step.output_shape()[1]}, whole[0]);
               return std::make_unique<Pipeline>(step, std::move(whole));
             }});
}

}  // namespace

void add_pipeline_tactics(Tactics& table) {
  add_layer_tactic(table, "conv_depthwise", kDepthwiseStage);
  add_layer_tactic(table, "conv_first", kFirstLayerStage);
  add_layer_tactic(table, "pool", kPoolingStage);
  add_layer_tactic(table, "resize", kResizingStage);
  for (const size_t parts : {2, 3, 4}) {
    const auto offer = [&table, parts](const Step& chain) {
      return chain.parts.size() == parts ? offer_chain(table, chain) : std::nullopt;
    };
    table.add({fmt::format("pipeline{}", parts), offer, make_chain, Takes::kChains});
  }
}

}  // namespace kiln::cpu
