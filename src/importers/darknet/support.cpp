#include "importers/darknet/support.h"

#include <fmt/format.h>

#include <map>

#include "base/log.h"
#include "importers/darknet/layers.h"

namespace kiln::darknet {
namespace {

/// An option that changes what a layer computes in a way that is not supported, unless it has this value.
struct Restriction {
  std::string_view key;
  std::string_view harmless_value;
};

constexpr Restriction kRestrictions[] = {
    {"alpha", "1"},          {"antialiasing", "0"},  {"background", "0"},
    {"beta", "1"},           {"bin_output", "0"},    {"binary", "0"},
    {"coordconv", "0"},      {"coords", "4"},        {"dontload", "0"},
    {"dontloadscales", "0"}, {"extra", "0"},         {"flatten", "0"},
    {"flipped", "0"},        {"maxpool_depth", "0"}, {"maxpool_zero_nonmax", "0"},
    {"numload", "0"},        {"reverse", "0"},       {"share_index", ""},
    {"spatial", "0"},        {"tree", ""},           {"weights_type", "none"},
    {"xnor", "0"},
};

/// Options for training and for Darknet's own tools. None changes a layer's output.
constexpr std::string_view kTrainingKeys[] = {
    "absolute",
    "angle",
    "assisted_excitation",
    "beta_nms",
    "bias_match",
    "burnin_update",
    "class_scale",
    "classfix",
    "clip",
    "cls_normalizer",
    "coord_scale",
    "counters_per_class",
    "delta_normalizer",
    "dont_update",
    "dot",
    "dropblock",
    "dropblock_size_abs",
    "dropblock_size_rel",
    "focal_loss",
    "grad_centr",
    "ignore_thresh",
    "iou_loss",
    "iou_normalizer",
    "iou_thresh",
    "iou_thresh_kind",
    "jitter",
    "label_smooth_eps",
    "learning_rate",
    "map",
    "mask_scale",
    "max",
    "max_delta",
    "nms_kind",
    "noloss",
    "noobject_scale",
    "obj_normalizer",
    "object_scale",
    "objectness_smooth",
    "onlyforward",
    "probability",
    "random",
    "rescore",
    "resize",
    "rotate",
    "show_details",
    "stopbackward",
    "stream",
    "stretch",
    "stretch_sway",
    "sway",
    "thresh",
    "train_only_bn",
    "truth_thresh",
    "type",
    "uc_normalizer",
    "wait_stream",
};

const Restriction* find_restriction(std::string_view key) {
  const auto* found = std::ranges::find(kRestrictions, key, &Restriction::key);
  return found != std::end(kRestrictions) ? found : nullptr;
}

bool is_supported(const Option& option) {
  if (option.key == "activation") return find_activation(option.value).has_value();
  const Restriction* restriction = find_restriction(option.key);
  return restriction == nullptr || option.value == restriction->harmless_value;
}

/// Pieces of a cfg, each with the lines that it is on.
using Findings = std::map<std::string, std::vector<int>>;

std::string to_string(const Findings& findings) {
  std::vector<std::string> items;
  for (const auto& [text, lines] : findings) {
    items.push_back(fmt::format("{} (line{} {})", text, lines.size() > 1 ? "s" : "", fmt::join(lines, ", ")));
  }
  return fmt::format("{}", fmt::join(items, "; "));
}

}  // namespace

void check_support(std::span<const Section> layers) {
  Findings unsupported;
  for (const Section& section : layers) {
    if (find_layer_kind(section.type) == nullptr) {
      unsupported[fmt::format("[{}]", section.type)].push_back(section.line);
      continue;
    }
    for (const Option& option : section.options) {
      if (!is_supported(option)) unsupported[option.key + '=' + option.value].push_back(option.line);
    }
  }
  if (!unsupported.empty()) fail("these are not supported: {}", to_string(unsupported));
}

void warn_of_ignored_options(const std::filesystem::path& path, std::span<const Section> layers) {
  Findings ignored;
  for (const Section& section : layers) {
    for (const Option& option : section.options) {
      if (option.was_read || find_restriction(option.key) != nullptr) continue;
      if (std::ranges::find(kTrainingKeys, option.key) != std::end(kTrainingKeys)) continue;
      ignored[fmt::format("'{}' in [{}]", option.key, section.type)].push_back(option.line);
    }
  }
  if (ignored.empty()) return;
  log_warning("{}: these options are unknown or repeated, and are ignored: {}", path.string(),
              to_string(ignored));
}

}  // namespace kiln::darknet
