#include "importers/import.h"

#include <fmt/format.h>

#include "base/hash.h"
#include "importers/darknet/import.h"
#include "importers/file_kinds.h"
#include "importers/onnx/import.h"

namespace kiln {
namespace {

constexpr ModelFormat kFormats[] = {
    {"onnx", "an ONNX model", onnx::recognises, onnx::read_model},
    {"darknet", "a Darknet cfg", darknet::recognises, darknet::read_model},
};

const ModelFormat* format_of(std::string_view bytes) {
  for (const ModelFormat& format : kFormats) {
    if (format.recognises(bytes)) return &format;
  }
  return nullptr;
}

}  // namespace

std::string file_kind_hint(const std::filesystem::path& path, std::string_view bytes) {
  const ModelFormat* format = format_of(bytes);
  const std::string_view kind = format != nullptr ? format->description : guess_file_kind(path, bytes);
  return kind.empty() ? "" : fmt::format("; it looks like {}", kind);
}

ImportedModel import_model(const std::filesystem::path& model, const std::filesystem::path& weights,
                           MissingWeights missing_weights) {
  const FileContents file = read_file(model);
  const ModelFormat* format = format_of(file.bytes);
  if (format == nullptr) {
    std::vector<std::string_view> known;
    for (const ModelFormat& each : kFormats) known.push_back(each.description);
    fail("{}: this is not {}{}", model.string(), fmt::join(known, " or "), file_kind_hint(model, file.bytes));
  }
  ImportedModel imported = format->read({model, file.bytes, weights, missing_weights});
  with_subject(model.string(), [&] { verify(imported.graph); });
  imported.graph.metadata["format"] = format->name;
  imported.model_hash = content_hash(file.bytes);
  return imported;
}

}  // namespace kiln
