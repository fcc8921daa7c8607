// What an importer provides. Listing it in import.cpp makes the format known.
#pragma once

#include <string_view>

#include "base/file.h"
#include "importers/import.h"

namespace kiln {

struct ModelSource {
  std::filesystem::path path;
  std::string_view bytes;
  /// Empty if the user gave none.
  std::filesystem::path weights_path;
  MissingWeights missing_weights = MissingWeights::kRefuse;
  ImportOptions options;
};

struct ModelFormat {
  /// For the graph's metadata.
  std::string_view name;
  /// For messages: "an ONNX model".
  std::string_view description;
  /// Looks only at how the file starts, so that read() is the one to explain damage further on.
  bool (*recognises)(std::string_view bytes);
  /// Gives the graph and the hash of the weights. Errors start with the path of the file at fault.
  ImportedModel (*read)(const ModelSource& source);
};

/// "; it looks like a PNG image", or nothing if it is hard to tell. It ends a message about a wrong file.
std::string file_kind_hint(const std::filesystem::path& path, std::string_view bytes);

}  // namespace kiln
