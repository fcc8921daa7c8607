#include "cli/int8.h"

#include <algorithm>
#include <cmath>

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/data_flags.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

constexpr size_t kLineWidth = 100;

std::string_view heading_of(FloatReason reason) {
  switch (reason) {
    case FloatReason::kNoScale: return "No scale for the input";
    case FloatReason::kChosen: return "Chosen for accuracy";
    case FloatReason::kPinned: return "Pinned by --layer-precision";
    case FloatReason::kUnsuitable: return "Box decoding, or weights that are not finite";
    case FloatReason::kUnsupported: break;
  }
  return "No INT8 kernel";
}

std::string wrapped(std::string line, const std::vector<std::string>& names) {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i > 0 && line.size() + names[i].size() + 2 > kLineWidth) text += std::exchange(line, "   ") + '\n';
    line += ' ' + printable(names[i]) + (i + 1 < names.size() ? "," : "");
  }
  return text + line + '\n';
}

}  // namespace

Usage CalibrationFlags::add_to(Usage usage) {
  const CalibrationOptions defaults;
  // --percentile implies its method. Flags are read in this order, so --method has the last word.
  const auto read_percentile = [this](const std::string& word) {
    read_number(options.percentile, 0, 100)(word);
    options.method = CalibrationMethod::kPercentile;
  };
  std::vector<Argument> flags = {
      {"--percentile", "P",
       fmt::format("Calibrate by percentile: cover P% of the magnitudes (default: {})", defaults.percentile),
       read_percentile},
      {"--method", "METHOD",
       fmt::format("entropy, minmax, percentile or mse (default: {})", to_string(defaults.method)),
       read_method(options.method)},
      {"--float-budget", "SHARE",
       fmt::format("The most multiply-adds that accuracy may keep out of INT8 (default: {})",
                   defaults.float_budget),
       read_number(options.float_budget, 0, 1)}};
  for (Argument& flag : flags) flag = recorded(std::move(flag), given_);
  usage.arguments.insert(std::ranges::find(usage.arguments, "--data", &Argument::name) + 1, flags.begin(),
                         flags.end());
  return with_preprocessing_flags(std::move(usage), options.data.preprocessing);
}

bool CalibrationFlags::calibrates(const BuildOptions& build) const {
  return !options.data.sources.empty() || (!build.calibration_table.empty() && options.float_budget == 0);
}

void CalibrationFlags::check(const BuildOptions& build) const {
  require_data_for_preprocessing(options.data);
  if (!calibrates(build) && (!given_.empty() || !options.saved_table.empty())) {
    fail(Fault::kCaller, "{} is for calibrating, which needs --precision int8 and --data",
         given_.empty() ? "--save-calib" : given_[0]);
  }
  for (const std::string& flag : given_) {
    if (flag != "--float-budget" && !build.calibration_table.empty())
      fail(Fault::kCaller, "{} is for measuring scales, but --calib gives them", flag);
    if (flag == "--percentile" && options.method != CalibrationMethod::kPercentile)
      fail(Fault::kCaller, "--percentile is for --method percentile, not {}", to_string(options.method));
  }
}

Json json_of(const Int8Summary& summary) {
  Json float_layers = Json::array();
  for (const auto& [name, reason] : summary.float_layers)
    float_layers.push_back({{"name", name}, {"reason", to_string(reason)}});
  return {{"share", summary.int8_share}, {"layers", summary.int8_layers}, {"float_layers", float_layers}};
}

std::string text_of(const Int8Summary& summary) {
  // Rounded down, so that only all is 100%.
  std::string text =
      fmt::format("INT8: {} of {}, {:.1f}% of the multiply-adds\n", summary.int8_layers.size(),
                  plural(std::ssize(summary.int8_layers) + std::ssize(summary.float_layers), "matrix layer"),
                  std::floor(1000 * summary.int8_share) / 10);
  if (!summary.float_layers.empty()) text += "In floating point:\n";
  std::map<FloatReason, std::vector<std::string>> groups;
  for (const auto& [name, reason] : summary.float_layers) groups[reason].push_back(name);
  for (const auto& [reason, names] : groups)
    text += wrapped(fmt::format("  {} ({}):", heading_of(reason), names.size()), names);
  return text;
}

}  // namespace kiln::cli
