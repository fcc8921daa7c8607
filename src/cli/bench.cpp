// kiln bench: how long an engine takes, as a whole and layer by layer.
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/destination.h"
#include "cli/results.h"
#include "cli/text.h"
#include "cli/trace.h"
#include "kiln/file.h"

namespace kiln::cli {
namespace {

constexpr double kMaxSeconds = 3600;

double samples_per_second(const BenchmarkResult& result) { return 1000 * result.batch / result.median_ms; }

double sum_of_layers_ms(const BenchmarkResult& result) {
  double sum = 0;
  for (const BenchmarkResult::Layer& layer : result.layers) sum += layer.ms;
  return sum;
}

double share(double ms, double total_ms) { return total_ms > 0 ? ms / total_ms : 0; }

Json json_of(const BenchmarkResult::Latency& latency) {
  return {{"runs", latency.runs_ms.size()}, {"min_ms", latency.min_ms}, {"p50_ms", latency.p50_ms},
          {"p90_ms", latency.p90_ms},       {"p95_ms", latency.p95_ms}, {"p99_ms", latency.p99_ms},
          {"max_ms", latency.max_ms}};
}

Json json_of(const BenchmarkResult& result, const std::string& device, bool with_layers) {
  Json object = {{"device", device},
                 {"batch", result.batch},
                 {"runs", result.runs},
                 {"median_ms", result.median_ms},
                 {"min_ms", result.min_ms},
                 {"max_ms", result.max_ms},
                 {"samples_per_second", samples_per_second(result)},
                 {"latency", json_of(result.latency)}};
  if (!with_layers) return object;
  const double total_ms = sum_of_layers_ms(result);
  object["layers"] = Json::array();
  for (const BenchmarkResult::Layer& layer : result.layers) {
    Json item = cli::json_of(layer.info);
    item["ms"] = layer.ms;
    item["share"] = share(layer.ms, total_ms);
    item["tflops"] = layer.tflops;
    item["gigabytes_per_second"] = layer.gigabytes_per_second;
    object["layers"].push_back(std::move(item));
  }
  return object;
}

std::string profile_table(const BenchmarkResult& result) {
  Table table({{"Layer"},
               {"Operation"},
               {"Inputs"},
               {"Outputs"},
               {"Tactic"},
               {"ms", Table::kRight},
               {"Share", Table::kRight},
               {"TFLOP/s", Table::kRight},
               {"GB/s", Table::kRight}});
  const double total_ms = sum_of_layers_ms(result);
  for (const auto& [info, ms, tflops, gigabytes_per_second] : result.layers) {
    table.add_row({info.name, info.operation, shapes_of(info.inputs), shapes_of(info.outputs), info.tactic,
                   fmt::format("{:.4f}", ms), fmt::format("{:.1f}%", 100 * share(ms, total_ms)),
                   tflops > 0 ? fmt::format("{:.3f}", tflops) : "",
                   gigabytes_per_second > 0 ? fmt::format("{:.1f}", gigabytes_per_second) : ""});
  }
  table.add_row({"Sum", "", "", "", "", fmt::format("{:.4f}", total_ms)});
  return table.to_string();
}

std::string percentiles(const BenchmarkResult::Latency& latency) {
  constexpr int64_t kFewestRunsForP99 = 100;
  const int64_t runs = std::ssize(latency.runs_ms);
  return fmt::format("p50 {:.3f}, p90 {:.3f}, p95 {:.3f}, p99 {:.3f}, max {:.3f} ms (of {}{})",
                     latency.p50_ms, latency.p90_ms, latency.p95_ms, latency.p99_ms, latency.max_ms,
                     plural(runs, "single run"),
                     runs < kFewestRunsForP99 ? ": too few for p99, so raise --seconds" : "");
}

std::string summary(const BenchmarkResult& result, const std::string& device) {
  return fmt::format(
      "Device      {}\n"
      "Batch       {}\n"
      "Median      {:.3f} ms (from {:.3f} to {:.3f} in {})\n"
      "Latency     {}\n"
      "Throughput  {:.1f} samples/s\n",
      device, result.batch, result.median_ms, result.min_ms, result.max_ms, plural(result.runs, "run"),
      percentiles(result.latency), samples_per_second(result));
}

class BenchCommand : public Command {
 public:
  Usage usage() override {
    return {
        "bench",
        "Time an engine, with its data already on the device",
        {engine_argument(engine_path_),
         {"--batch", "N", "Samples in a run (default: the engine's largest batch)",
          read_batch(benchmark_.batch)},
         device_flag(context_.device),
         threads_flag(context_),
         {"--profile", "", "Also time each layer", read_switch(profile_)},
         {"--trace", "FILE", "Write the times of the layers and runs for Perfetto", read_path(trace_path_)},
         {"--seconds", "S", "Roughly how long to measure (default: 1)",
          read_number(benchmark_.seconds, 0, kMaxSeconds)},
         json_flag(json_)},
        {"kiln bench model.engine", "kiln bench model.engine --device cpu --threads 2 --profile",
         "kiln bench model.engine --trace model.trace.json"}};
  }

  ExitStatus run() override {
    if (!trace_path_.empty()) require_writable_file(trace_path_, {engine_path_});
    benchmark_.profile = profile_ || !trace_path_.empty();
    Context context(Engine::load(engine_path_), context_);
    const BenchmarkResult result = context.benchmark(benchmark_);
    if (!trace_path_.empty()) write_file(trace_path_, chrome_trace(result, context.device_name()));
    if (json_) {
      print_json(json_of(result, context.device_name(), profile_));
    } else {
      if (profile_) print(profile_table(result) + '\n');
      print(summary(result, context.device_name()));
    }
    return kSuccess;
  }

 private:
  std::filesystem::path engine_path_;
  std::filesystem::path trace_path_;
  ContextOptions context_;
  BenchmarkOptions benchmark_;
  bool profile_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace kiln::cli
