#include "cli/trace.h"

#include <fmt/core.h>

#include <cmath>

#include "cli/results.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

constexpr int kProcess = 1;
/// Enough to show jitter and drift, in a file that stays small.
constexpr size_t kMostRuns = 10'000;

/// Adds one named row of slices to a list of events.
class Track {
 public:
  Track(Json& events, int id, std::string_view name) : events_(events), id_(id) {
    events_.push_back(
        {{"ph", "M"}, {"name", "thread_name"}, {"pid", kProcess}, {"tid", id_}, {"args", {{"name", name}}}});
  }

  void append(std::string_view name, std::string_view category, double ms, const Json& arguments) {
    // Viewers count whole nanoseconds, and a slice that rounding pushes into the next is out of the format.
    const int64_t duration_ns = std::llround(ms * 1e6);
    events_.push_back({{"ph", "X"},
                       {"name", name},
                       {"cat", category},
                       {"pid", kProcess},
                       {"tid", id_},
                       {"ts", end_ns_ / 1e3},
                       {"dur", duration_ns / 1e3},
                       {"args", arguments}});
    end_ns_ += duration_ns + kGapNs;
  }

 private:
  /// Lets a viewer round the microseconds either way.
  static constexpr int64_t kGapNs = 1;

  Json& events_;
  int id_;
  int64_t end_ns_ = 0;
};

Json arguments_of(const BenchmarkResult::Layer& layer) {
  return {{"operation", layer.info.operation},
          {"inputs", shapes_of(layer.info.inputs)},
          {"outputs", shapes_of(layer.info.outputs)},
          {"precision", layer.info.precision},
          {"tactic", layer.info.tactic},
          {"source_layers", layer.info.source_layers},
          {"tflops", layer.tflops},
          {"gigabytes_per_second", layer.gigabytes_per_second}};
}

}  // namespace

std::string chrome_trace(const BenchmarkResult& result, const std::string& device) {
  Json events = Json::array();
  events.push_back({{"ph", "M"},
                    {"name", "process_name"},
                    {"pid", kProcess},
                    {"args", {{"name", fmt::format("{}, batch {}", device, result.batch)}}}});
  Track layers(events, 1, "Layers (each timed by itself)");
  for (const BenchmarkResult::Layer& layer : result.layers)
    layers.append(layer.info.name, "layer", layer.ms, arguments_of(layer));
  Track runs(events, 2, "Single runs");
  for (size_t i = 0; i < std::min(result.latency.runs_ms.size(), kMostRuns); ++i)
    runs.append("run", "run", result.latency.runs_ms[i], {{"index", i}});
  return to_line({{"traceEvents", events}, {"displayTimeUnit", "ns"}}) + '\n';
}

}  // namespace kiln::cli
