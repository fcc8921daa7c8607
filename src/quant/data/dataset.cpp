#include "quant/data/dataset.h"

#include <fmt/format.h>

#include "graph/graph.h"
#include "quant/data/input_samples.h"
#include "quant/data/source_files.h"

namespace kiln {
namespace {

using Paths = std::vector<std::filesystem::path>;

class FileDataset : public Dataset {
 public:
  explicit FileDataset(std::vector<InputSamples> inputs) : inputs_(std::move(inputs)) {}

  size_t size() const override { return inputs_[0].count; }

  std::vector<Tensor> sample(size_t index) const override {
    KILN_CHECK(index < size());
    std::vector<Tensor> tensors;
    for (const InputSamples& input : inputs_) tensors.push_back(input.read(index));
    return tensors;
  }

  std::string name(size_t index) const override { return inputs_[0].name(index); }

 private:
  std::vector<InputSamples> inputs_;
};

std::vector<Paths> paths_by_input(const Data& data, const std::vector<TensorInfo>& inputs) {
  if (inputs.empty()) fail("--data: the network has no input");
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs) names.push_back(input.name);
  std::vector<Paths> paths(inputs.size());
  for (const auto& [path, name] : data.sources) {
    if (name.empty() && inputs.size() > 1) {
      fail(Fault::kCaller,
           "--data '{}': expected NAME=PATH with a path that exists, since the inputs are '{}'",
           path.string(), fmt::join(names, "', '"));
    }
    const auto named = name.empty() ? names.begin() : std::ranges::find(names, name);
    if (named == names.end())
      fail("--data: there is no input '{}'; the network takes '{}'", name, fmt::join(names, "', '"));
    paths[named - names.begin()].push_back(path);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!paths[i].empty()) continue;
    fail(Fault::kCaller, "the input '{0}' ({1}, {2}) has no data; add --data {0}=PATH", names[i],
         to_string(inputs[i].type), to_string(inputs[i].shape));
  }
  return paths;
}

/// Samples are paired by their order, which a missing one would upset.
void require_pairs(const std::vector<InputSamples>& samples, const std::vector<TensorInfo>& inputs) {
  for (size_t i = 0; i < samples.size() && samples.size() > 1; ++i) {
    if (samples[i].skipped > 0)
      fail("the input '{}' has damaged pictures, so its samples cannot be paired with the others",
           inputs[i].name);
    if (samples[i].count == samples[0].count) continue;
    fail("the inputs need equally many samples, but '{}' has {} and '{}' has {}", inputs[0].name,
         samples[0].count, inputs[i].name, samples[i].count);
  }
}

}  // namespace

std::unique_ptr<Dataset> open_dataset(const Data& data, const std::vector<TensorInfo>& inputs,
                                      const std::map<std::string, std::string>& metadata) {
  const std::vector<Paths> paths = paths_by_input(data, inputs);
  std::vector<InputSamples> samples;
  bool has_pictures = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    TensorInfo input = inputs[i];
    if (input.batch_axis) input.shape[*input.batch_axis] = 1;
    const SourceFiles files = list_source_files(paths[i]);
    has_pictures |= files.arrays.empty();
    samples.push_back(!files.arrays.empty()
                          ? open_arrays(files.arrays, input)
                          : open_pictures(files, input, picture_input(input, data.preprocessing, metadata)));
  }
  if (!has_pictures && data.preprocessing != Preprocessing())
    fail(Fault::kCaller, "the pre-processing flags are for pictures, but .npy files are taken as they are");
  require_pairs(samples, inputs);
  return std::make_unique<FileDataset>(std::move(samples));
}

std::unique_ptr<Dataset> open_dataset(const Data& data, const Graph& graph) {
  std::vector<TensorInfo> inputs;
  for (const Port& port : graph.inputs) {
    inputs.push_back({.name = port.name,
                      .type = port.type,
                      .shape = graph.values[port.value].shape,
                      .is_moved_to_nhwc = port.is_moved_to_nhwc});
  }
  return open_dataset(data, inputs, graph.metadata);
}

}  // namespace kiln
