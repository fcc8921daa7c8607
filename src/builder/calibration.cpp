#include "builder/calibration.h"

#include "base/file.h"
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

}  // namespace

std::string_view to_string(CalibrationMethod method) {
  constexpr std::array<std::string_view, 4> kNames = {"entropy", "minmax", "percentile", "mse"};
  return kNames.at(static_cast<size_t>(method));
}

void check_calibration_options(const CalibrationOptions& calibration, const ModelFiles& files,
                               const BuildOptions& options) {
  if (!(calibration.percentile > 0 && calibration.percentile <= 100))
    fail(Fault::kCaller, "the percentile must be more than 0 and at most 100, not {}",
         calibration.percentile);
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
  const Device device = built_for.ordinal ? built_for : Device();
  const std::vector<Shape> shapes = sample_shapes(model);
  Graph graph = model.graph;
  infer_shapes(graph, shapes);
  const std::unique_ptr<Dataset> data = open_dataset(options.data, graph);

  Calibration calibration;
  if (table) {
    calibration.scales = table->scales;
  } else {
    calibration.scales = measure_scales(graph, shapes, *data, options.method, options.percentile, device);
    // A table is read against the model, which lacks the names that passes make up.
    std::erase_if(calibration.scales,
                  [&](const auto& entry) { return !model.names.has_tensor(entry.first); });
  }
  if (calibration.scales.empty())
    fail(
        "no tensor has a range on this data, so nothing could be INT8; check the data and its "
        "pre-processing");
  if (options.float_budget > 0)
    calibration.float_layers = choose_float_layers(graph, shapes, calibration, *data, options.float_budget);

  const bool is_min_max = !table && options.method == CalibrationMethod::kMinMax;
  CalibrationReport report = {
      table_text(calibration, is_min_max ? "MinMaxCalibration" : "EntropyCalibration2"),
      static_cast<int64_t>(data->size()), std::ssize(calibration.scales)};
  if (!options.saved_table.empty()) write_file(options.saved_table, report.table);
  return {std::move(calibration), std::move(report)};
}

}  // namespace kiln
