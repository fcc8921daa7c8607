#include "importers/uff/import.h"

#include "importers/uff/convert.h"

namespace kiln::uff {

bool recognises(std::string_view bytes) {
  // There is no magic: two version numbers, both 1, come before a descriptor, a graph or data. An ONNX tensor
  // file may start with the same numbers, but goes on with another field.
  constexpr std::string_view kVersions = "\x08\x01\x10\x01";
  constexpr std::string_view kNextTags = "\x1A\x22\x2A";
  return bytes.size() > kVersions.size() && bytes.starts_with(kVersions) &&
         kNextTags.find(bytes[kVersions.size()]) != std::string_view::npos;
}

ImportedModel read_model(const ModelSource& source) {
  if (!source.weights_path.empty()) {
    fail("{}: no weights file is needed, since {} is a UFF model and has its own",
         source.weights_path.string(), source.path.string());
  }
  return with_subject(source.path.string(), [&]() -> ImportedModel {
    const Document document = parse_document(source.bytes);
    return {.graph = convert_graph(document.records, source.options.shapes)};
  });
}

}  // namespace kiln::uff
