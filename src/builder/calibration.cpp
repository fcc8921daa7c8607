#include "builder/calibration.h"

#include "base/file.h"
#include "base/log.h"
#include "engine/batch.h"
#include "graph/evaluate.h"
#include "kiln/image.h"
#include "quant/placement/sensitivity.h"
#include "quant/ranges/ranges.h"
#include "quant/tables/table.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

/// A batch of one, so that the table does not depend on the engine's batch, unless the model insists on more.
std::vector<Shape> sample_shapes(const SimplifiedModel& model) {
  const bool is_fixed = lower_for_batches(model.graph, model.shapes, false).batching == Batching::kFixed;
  return is_fixed ? model.shapes : with_batch(model.graph, model.shapes, 1);
}

/// Whether writing to `path` would replace a file that the calibration reads.
bool is_input(const fs::path& path, const Data& data, const std::vector<fs::path>& other_inputs) {
  const auto is_same = [](const fs::path& a, const fs::path& b) {
    std::error_code missing;
    return fs::equivalent(a, b, missing);
  };
  const bool could_be_sample = has_image_extension(path) || path.extension() == ".npy";
  const auto holds_it = [&](const Data::Source& source) {
    return is_same(source.path, path) || (could_be_sample && is_same(source.path / path.filename(), path));
  };
  return std::ranges::any_of(data.sources, holds_it) ||
         std::ranges::any_of(other_inputs, [&](const fs::path& input) { return is_same(input, path); });
}

/// Adds the scales unless it has them, and the layers that stay in floating point. Returns the number of
/// samples.
int64_t measure_on_data(Calibration& calibration, const SimplifiedModel& model,
                        const CalibrationOptions& options, const Device& device) {
  const std::vector<Shape> shapes = sample_shapes(model);
  Graph graph = model.graph;
  infer_shapes(graph, shapes);
  const std::unique_ptr<Dataset> data = open_dataset(options.data, graph);
  if (calibration.scales.empty()) {
    calibration.scales = measure_scales(graph, shapes, *data, options.method, options.percentile, device);
    // A table is read against the model, which lacks the names that passes make up.
    std::erase_if(calibration.scales,
                  [&](const auto& entry) { return !model.names.has_tensor(entry.first); });
  }
  if (calibration.scales.empty())
    fail(
        "no tensor has a range on this data, so nothing could be INT8; check the data and its "
        "pre-processing");
  calibration.float_layers = choose_float_layers(graph, shapes, calibration, *data, options.float_budget);
  return static_cast<int64_t>(data->size());
}

}  // namespace

std::string_view to_string(CalibrationMethod method) {
  constexpr std::array<std::string_view, 4> kNames = {"entropy", "minmax", "percentile", "mse"};
  return kNames.at(static_cast<size_t>(method));
}

void check_calibration_options(const CalibrationOptions& calibration, const ModelFiles& files,
                               const BuildOptions& options) {
  // A share such as 0.9999 would clip nearly everything.
  if (const double percentile = calibration.percentile; !(percentile >= 50 && percentile <= 100)) {
    fail(Fault::kCaller, "the percentile must be from 50 to 100, not {}; did you mean {:g}?", percentile,
         percentile >= 0.5 && percentile <= 1 ? 100 * percentile : CalibrationOptions().percentile);
  }
  if (!(calibration.float_budget >= 0 && calibration.float_budget <= 1))
    fail(Fault::kCaller, "the float budget is a share from 0 to 1, not {}", calibration.float_budget);
  const fs::path labels = fs::path(files.model).replace_extension(".names");
  if (is_input(calibration.saved_table, calibration.data,
               {files.model, files.weights, labels, options.calibration_table, options.timing_cache}))
    fail("{}: is an input of this calibration; write the table to another file",
         calibration.saved_table.string());
}

std::pair<Calibration, CalibrationReport> measure(const SimplifiedModel& model,
                                                  const std::optional<Calibration>& table,
                                                  const CalibrationOptions& options,
                                                  const Device& built_for) {
  Calibration calibration;
  if (table) calibration.scales = table->scales;
  if (table && !table->float_layers.empty()) {
    log_note("dropping the table's kiln:float lines ({}), since the float budget {}",
             table->float_layers.size(), options.float_budget > 0 ? "chooses anew" : "is 0");
  }
  int64_t samples = 0;
  if (!table || options.float_budget > 0)
    samples = measure_on_data(calibration, model, options, built_for.ordinal ? built_for : Device());

  const bool is_min_max = !table && options.method == CalibrationMethod::kMinMax;
  CalibrationReport report = {
      table_text(calibration, is_min_max ? "MinMaxCalibration" : "EntropyCalibration2"), samples,
      std::ssize(calibration.scales)};
  if (!options.saved_table.empty()) write_file(options.saved_table, report.table);
  return {std::move(calibration), std::move(report)};
}

}  // namespace kiln
