// kiln bench: how long an engine takes, as a whole and layer by layer.
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/results.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

constexpr double kMaxSeconds = 3600;

double samples_per_second(const BenchmarkResult& result) { return 1000 * result.batch / result.median_ms; }

Json json_of(const BenchmarkResult& result, const std::string& device) {
  Json object = {{"device", device},
                 {"batch", result.batch},
                 {"runs", result.runs},
                 {"median_ms", result.median_ms},
                 {"min_ms", result.min_ms},
                 {"max_ms", result.max_ms},
                 {"samples_per_second", samples_per_second(result)}};
  for (const BenchmarkResult::Layer& layer : result.layers) {
    Json item = cli::json_of(layer.info);
    item["ms"] = layer.ms;
    object["layers"].push_back(std::move(item));
  }
  return object;
}

std::string profile_table(const std::vector<BenchmarkResult::Layer>& layers) {
  double total_ms = 0;
  for (const BenchmarkResult::Layer& layer : layers) total_ms += layer.ms;

  Table table({{"Layer"},
               {"Operation"},
               {"Shape"},
               {"Tactic"},
               {"ms", Table::kRight},
               {"Share", Table::kRight},
               {"GFLOP/s", Table::kRight}});
  for (const auto& [info, ms] : layers) {
    const bool has_rate = ms > 0 && info.multiply_adds > 0;
    table.add_row({info.name, info.operation, to_string(info.shape), info.tactic, fmt::format("{:.4f}", ms),
                   ms > 0 ? fmt::format("{:.1f}%", 100 * ms / total_ms) : "",
                   has_rate ? fmt::format("{:.1f}", 2e-6 * info.multiply_adds / ms) : ""});
  }
  table.add_row({"Sum", "", "", "", fmt::format("{:.4f}", total_ms)});
  return table.to_string();
}

std::string summary(const BenchmarkResult& result, const std::string& device) {
  return fmt::format(
      "Device      {}\n"
      "Batch       {}\n"
      "Median      {:.3f} ms (from {:.3f} to {:.3f} in {})\n"
      "Throughput  {:.1f} samples/s\n",
      device, result.batch, result.median_ms, result.min_ms, result.max_ms, plural(result.runs, "run"),
      samples_per_second(result));
}

class BenchCommand : public Command {
 public:
  Usage usage() override {
    return {"bench",
            "Time an engine, with its data already on the device",
            {engine_argument(engine_path_),
             {"--batch", "N", "Samples in a run (default: the engine's largest batch)",
              read_batch(benchmark_.batch)},
             device_flag(context_.device),
             threads_flag(context_),
             {"--profile", "", "Also time each layer", read_switch(benchmark_.profile)},
             {"--seconds", "S", "Roughly how long to measure (default: 1)",
              read_number(benchmark_.seconds, 0, kMaxSeconds)},
             json_flag(json_)},
            {"kiln bench model.engine", "kiln bench model.engine --device cpu --threads 2 --profile"}};
  }

  ExitStatus run() override {
    Context context(Engine::load(engine_path_), context_);
    const BenchmarkResult result = context.benchmark(benchmark_);
    if (json_) {
      print_json(json_of(result, context.device_name()));
    } else {
      if (benchmark_.profile) print(profile_table(result.layers) + '\n');
      print(summary(result, context.device_name()));
    }
    return kSuccess;
  }

 private:
  std::filesystem::path engine_path_;
  ContextOptions context_;
  BenchmarkOptions benchmark_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace kiln::cli
