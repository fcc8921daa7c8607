#include "vision/results/parser_names.h"

#include "vision/decoders/box_decoder.h"

namespace kiln {
namespace {

constexpr std::pair<std::string_view, NetworkType> kParsers[] = {
    {"NvDsInferClassiferParseCustomSoftmax", NetworkType::kClassifier},  // NVIDIA's spelling.
    {kPlateParser, NetworkType::kClassifier},
    {"NvDsInferParseCustomPeopleSemSegNet", NetworkType::kSegmentation},
    {"NvDsInferParseCustomSegformerTAO", NetworkType::kSegmentation},
    {"NvDsInferParseCustomSegformerTAO2", NetworkType::kSegmentation},
};

}  // namespace

std::optional<NetworkType> type_of_built_in_parser(std::string_view name) {
  for (const auto& [known, type] : kParsers) {
    if (name == known) return type;
  }
  if (is_built_in_box_parser(name)) return NetworkType::kDetector;
  return std::nullopt;
}

bool is_built_in_parser(NetworkType type, std::string_view name) {
  return type_of_built_in_parser(name) ==
         (type == NetworkType::kInstanceSegmentation ? NetworkType::kDetector : type);
}

}  // namespace kiln
