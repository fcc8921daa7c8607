// The samples that a network is calibrated or verified on.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kiln/data.h"
#include "kiln/description.h"

namespace kiln {

struct Graph;

/// Samples are read when they are asked for, so that memory does not grow with their number. Only the frames
/// of videos are held, and those are limited.
class Dataset {
 public:
  virtual ~Dataset() = default;

  /// At least 1.
  virtual size_t size() const = 0;
  /// A tensor for each input of the network, as a batch of one. Any thread may call it.
  virtual std::vector<Tensor> sample(size_t index) const = 0;
  /// For messages: its file, and its place if the file holds several.
  virtual std::string name(size_t index) const { return "sample " + std::to_string(index); }
};

/// For an engine's inputs. Notes the pre-processing that it had to assume, and warns of each picture that it
/// leaves out as damaged. An input without a batch axis keeps its whole shape.
std::unique_ptr<Dataset> open_dataset(const Data& data, const std::vector<TensorInfo>& inputs,
                                      const std::map<std::string, std::string>& metadata);

/// For a graph whose shapes are inferred. Samples have just those shapes, and the types of its ports.
std::unique_ptr<Dataset> open_dataset(const Data& data, const Graph& graph);

}  // namespace kiln
