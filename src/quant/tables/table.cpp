#include "quant/tables/table.h"

#include <fmt/format.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/limits.h"
#include "base/log.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matrix.h"
#include "graph/ops/reshaping.h"
#include "quant/placement/layers.h"
#include "quant/tables/scheme.h"

namespace kiln {
namespace tables {
namespace {

using enum Meaning::Kind;
using Names = std::vector<std::string_view>;

/// The entries, sorted by what they mean to the model.
struct Match {
  /// By value, with 0 for none.
  std::vector<float> scales;
  /// The tensors that the table names, even with a scale that is of no use.
  std::set<ValueId> named;
  Names unknown;
  Names contradictions;
  /// Of tensors that the model has.
  Names unusable;
};

Scheme recognise(const Entries& entries, const Graph& model) {
  const auto format = model.metadata.find("format");
  if (format != model.metadata.end() && format->second == "darknet") return darknet_scheme(entries, model);
  if (format != model.metadata.end() && format->second == "caffe") return caffe_scheme(entries, model);
  return scheme_of_names(model);
}

/// Up to version 5.0, TensorRT lists each part of a concatenation a second time, as "NAME copy".
Meaning meaning_of(const std::string& name, const Scheme& scheme) {
  constexpr std::string_view kCopy = " copy";
  Meaning meaning = scheme.meaning_of(name);
  if (meaning.kind == kTensor || !name.ends_with(kCopy)) return meaning;
  meaning = scheme.meaning_of(name.substr(0, name.size() - kCopy.size()));
  meaning.is_fallback = true;
  return meaning;
}

Match match_entries(const Entries& entries, const Scheme& scheme, const Graph& model) {
  Match match = {.scales = std::vector<float>(model.values.size())};
  for (const Entry& entry : entries.tensors) {
    const Meaning meaning = meaning_of(entry.name, scheme);
    if (meaning.kind == kUnknown) match.unknown.emplace_back(entry.name);
    if (meaning.kind == kContradiction) match.contradictions.emplace_back(entry.name);
    if (meaning.kind != kTensor) continue;
    match.named.insert(meaning.tensor);
    float& scale = match.scales[meaning.tensor];
    const float translated = entry.scale / meaning.magnification;
    if (!is_usable(entry.scale) || !is_usable(translated)) {
      match.unusable.emplace_back(entry.name);
    } else if (scale == 0 || !meaning.is_fallback) {
      scale = translated;
    }
  }
  return match;
}

/// The layers that could be INT8, and how many of them have a scale for their input.
struct Coverage {
  size_t layers = 0;
  size_t scaled = 0;
};

Coverage find_coverage(Graph model, const Calibration& calibration) {
  // Simplifying will remove the identities. Until then, scales pass through them as through a view.
  for (Node& node : model.nodes) {
    if (const Unary* unary = node.op.as<Unary>(); unary != nullptr && unary->activation.is_identity())
      node.op = Reshape{};
  }
  const std::vector<float> scales = find_scales(model, calibration);
  Coverage coverage;
  for (const Node& node : model.nodes) {
    const bool has_weights = node.op.as<Conv>() != nullptr || node.op.as<Linear>() != nullptr ||
                             (node.op.as<MatMul>() != nullptr && model.values[node.inputs[1]].constant);
    if (!has_weights) continue;
    ++coverage.layers;
    if (scales[node.inputs[0]] > 0) ++coverage.scaled;
  }
  return coverage;
}

/// "'a', 'b', 'c' and 7 more".
std::string examples(const Names& names) {
  constexpr size_t kShown = 3;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) shown.push_back(in_quotes(names[i]));
  return fmt::format("{}{}", fmt::join(shown, ", "),
                     names.size() > kShown ? fmt::format(" and {} more", names.size() - kShown) : "");
}

/// A table may omit layers, and a model may be a part of the network that was calibrated. But where each has
/// much that the other lacks, the names that they share are a coincidence.
bool is_of_another_network(const Entries& entries, const Match& match, const Coverage& coverage,
                           const Graph& model) {
  const auto is_much = [](size_t part, size_t whole) { return 4 * part > whole; };
  const auto is_input = [&](ValueId id) { return std::ranges::count(model.inputs, id, &Port::value) > 0; };
  if (!match.contradictions.empty()) return true;
  // All networks call their input the same few things.
  if (std::ranges::all_of(match.named, is_input)) return match.named.size() < entries.tensors.size();
  return is_much(match.unknown.size(), match.unknown.size() + match.named.size()) &&
         is_much(coverage.layers - coverage.scaled, coverage.layers);
}

[[noreturn]] void refuse(const Entries& entries, const Scheme& scheme, const Match& match,
                         const Graph& model) {
  Names theirs = match.contradictions.empty() ? match.unknown : match.contradictions;
  if (theirs.empty()) {
    for (const Entry& entry : entries.tensors) {
      if (meaning_of(entry.name, scheme).kind != kTensor) theirs.emplace_back(entry.name);
    }
  }
  Names ours;
  for (const bool only_unmatched : {true, false}) {
    if (!ours.empty()) break;
    for (const std::span<const Node> layer : source_layers(model)) {
      const ValueId id = layer.back().outputs[0];
      if (!model.values[id].name.empty() && !(only_unmatched && match.named.contains(id)))
        ours.emplace_back(model.values[id].name);
    }
  }
  if (ours.empty()) ours.emplace_back(model.outputs[0].name);
  fail(
      "this table is of another network: it has {}, which the model does not{}; the model has {}. "
      "`kiln calibrate` makes a table for this model",
      examples(theirs),
      match.contradictions.empty() || match.named.size() <= 1 ? ""
                                                              : fmt::format(" (as {} counts)", scheme.name),
      examples(ours));
}

Calibration translate(const Entries& entries, const Graph& model, const std::string& path) {
  const Scheme scheme = recognise(entries, model);
  const Match match = match_entries(entries, scheme, model);
  Calibration calibration = {.float_layers = entries.float_layers};
  for (const ValueId id : match.named) {
    if (match.scales[id] != 0) calibration.scales[model.values[id].name] = match.scales[id];
  }
  const Coverage coverage = find_coverage(model, calibration);
  if (is_of_another_network(entries, match, coverage, model)) refuse(entries, scheme, match, model);
  if (calibration.scales.empty()) fail("none of its scales is usable: they are zero, negative or not finite");

  log_note("{}: {} names; matched {} tensors from {} entries; {} of {} layers have their scales", path,
           scheme.name, calibration.scales.size(), entries.tensors.size(), coverage.scaled, coverage.layers);
  for (const std::string& warning : entries.warnings) log_warning("{}: {}", path, warning);
  if (!match.unknown.empty())
    log_warning("{}: ignoring {}, which the model does not have", path, examples(match.unknown));
  if (!match.unusable.empty()) {
    log_warning("{}: ignoring the scales of {}, which are zero, negative, not finite or placeholders", path,
                examples(match.unusable));
  }
  return calibration;
}

}  // namespace
}  // namespace tables

Calibration read_table(const std::filesystem::path& path, const Graph& model) {
  const FileContents file = read_file(path, kMaxTextBytes + 1);
  return with_subject(path.string(), [&] {
    if (std::ssize(file.bytes) > kMaxTextBytes)
      fail("it has over {} MiB, which is too much for a calibration table", kMaxTextBytes >> 20);
    return tables::translate(tables::parse_entries(file.bytes), model, path.string());
  });
}

std::string table_text(const Calibration& calibration, std::string_view algorithm) {
  // The header must name some version of TensorRT. All since 5.1 have this syntax.
  return fmt::format("TRT-8601-{}\n{}", algorithm, tables::entry_lines(calibration));
}

std::string table_hash(const Calibration& calibration) {
  return content_hash(tables::entry_lines(calibration));
}

}  // namespace kiln
