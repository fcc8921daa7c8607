#include "quant/placement/sensitivity.h"

#include <algorithm>

#include "quant/placement/layer_errors.h"

namespace kiln {
namespace {

/// A relative error of the whole network that is not worth any more time.
constexpr double kHarmlessError = 0.01;
/// A layer stays in floating point only if its error per multiply-add is this many times that of the layers
/// which are still in INT8. Where all are alike, no choice helps.
constexpr double kLeastGain = 2;

/// Layers that share a name can only be kept together.
std::vector<LayerError> merge_namesakes(const std::vector<LayerError>& layers) {
  std::vector<LayerError> merged;
  std::map<std::string, size_t> positions;
  for (const LayerError& layer : layers) {
    const auto [position, is_new] = positions.emplace(layer.name, merged.size());
    if (is_new) merged.push_back({layer.name});
    merged[position->second].share += layer.share;
    merged[position->second].squared_error += layer.squared_error;
  }
  return merged;
}

}  // namespace

std::set<std::string> choose_float_layers(const Graph& graph, const std::vector<Shape>& shapes,
                                          const Calibration& calibration, const Dataset& data,
                                          double budget) {
  if (budget <= 0) return {};
  std::vector<LayerError> layers = merge_namesakes(measure_layer_errors(graph, shapes, calibration, data));
  std::erase_if(layers, [](const LayerError& layer) { return layer.share == 0; });
  const auto error_per_work = [](const LayerError& layer) { return layer.squared_error / layer.share; };
  std::ranges::stable_sort(layers, std::greater(), error_per_work);

  LayerError in_int8;
  for (const LayerError& layer : layers) {
    in_int8.share += layer.share;
    in_int8.squared_error += layer.squared_error;
  }
  std::set<std::string> chosen;
  for (const LayerError& layer : layers) {
    const bool is_good_enough = in_int8.squared_error <= kHarmlessError * kHarmlessError;
    if (is_good_enough || error_per_work(layer) < kLeastGain * error_per_work(in_int8)) break;
    if (layer.share > budget) continue;
    chosen.insert(layer.name);
    budget -= layer.share;
    in_int8.share -= layer.share;
    in_int8.squared_error -= layer.squared_error;
  }
  return chosen;
}

}  // namespace kiln
