// Reading a model of any format into a Graph.
#pragma once

#include <filesystem>
#include <string>

#include "graph/graph.h"

namespace kiln {

/// What to do for a format that keeps its weights in a second file, when none is given.
enum class MissingWeights {
  kRefuse,
  kRandom,  ///< Seeded, and scaled so that activations stay in the range of FP16.
  kZeros,   ///< For a graph that will only be looked at.
};

/// What only the user can tell about a model. See ModelFiles and BuildOptions.
struct ImportOptions {
  std::string key;
  /// Whole input shapes by name, for a format that may not even give their rank.
  std::map<std::string, Shape> shapes;
};

struct ImportedModel {
  /// Verified, without shapes. Its metadata has "format".
  Graph graph;
  /// content_hash() of the files that were read; the second is empty if there was no weights file.
  std::string model_hash;
  std::string weights_hash;
  bool has_random_weights = false;
};

/// Recognises the format by the file's contents. Errors start with the path of the file at fault.
ImportedModel import_model(const std::filesystem::path& model, const std::filesystem::path& weights,
                           MissingWeights missing_weights, const ImportOptions& options = {});

}  // namespace kiln
