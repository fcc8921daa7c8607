// kiln diff: why two engines differ.
#include "kiln/diff.h"

#include <algorithm>
#include <map>

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/results.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

using Change = EngineDiff::Change;
using Size = EngineDiff::Size;
using WeightChange = EngineDiff::WeightChange;

struct Section {
  const char* key;
  const char* heading;
  std::vector<Change> EngineDiff::*changes;
  /// Whether its names are those of layers, of which many change alike.
  bool is_by_layer = false;
};

constexpr Section kSections[] = {
    {"recipe", "Recipe", &EngineDiff::recipe},
    {"metadata", "Metadata", &EngineDiff::metadata},
    {"inputs", "Input", &EngineDiff::inputs},
    {"outputs", "Output", &EngineDiff::outputs},
    {"operations", "Operation", &EngineDiff::operations, true},
    {"attributes", "Attribute", &EngineDiff::attributes},
    {"shapes", "Shape", &EngineDiff::shapes, true},
    {"precisions", "Precision", &EngineDiff::precisions, true},
    {"tactics", "Tactic", &EngineDiff::tactics, true},
    {"scales", "Scale", &EngineDiff::scales},
};

struct KindWords {
  const char* key;
  const char* text;
};

/// By WeightChange::Kind.
constexpr KindWords kKinds[] = {{"values", "other values"},
                                {"storage", "the same values, stored differently"},
                                {"shapes", "other shapes"},
                                {"only_in_first", "only in A"},
                                {"only_in_second", "only in B"}};

int64_t growth(const Size& size) { return size.second - size.first; }

// As JSON.

Json json_of(const Change& change) {
  const auto or_null = [](const std::optional<std::string>& text) { return text ? Json(*text) : Json(); };
  return {{"name", change.name}, {"first", or_null(change.first)}, {"second", or_null(change.second)}};
}

Json amounts_of(const Size& size) {
  return {{"first", size.first}, {"second", size.second}, {"difference", growth(size)}};
}

Json json_of(const Size& size) {
  Json object = {{"name", size.name}};
  object.update(amounts_of(size));
  return object;
}

Json json_of(const WeightChange& change) {
  Json object = json_of(change.bytes);
  object["kind"] = kKinds[static_cast<size_t>(change.kind)].key;
  if (change.kind != WeightChange::Kind::kValues) return object;
  object["changed_values"] = change.changed_values;
  object["values"] = change.values;
  object["largest_change"] = change.largest_change;
  return object;
}

template <class Item>
Json list_of(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(json_of(item));
  return list;
}

Json json_of(const EngineDiff& diff) {
  Json object = {{"identical", diff.is_identical}};
  for (const Section& section : kSections) object[section.key] = list_of(diff.*section.changes);
  object["weights"] = list_of(diff.weights);
  object["weight_types"] = list_of(diff.weight_types);
  object["file_bytes"] = amounts_of(diff.file_bytes);
  object["file_parts"] = list_of(diff.file_parts);
  object["arena_bytes"] = amounts_of(diff.arena_bytes);
  object["kernels"] = amounts_of(diff.kernels);
  object["kernels"]["shared"] = diff.shared_kernels;
  return object;
}

// As text, which is to be taken in at a glance.

constexpr size_t kMostRows = 8;
/// A recipe has about this many settings, and each matters.
constexpr size_t kMostSettings = 24;

std::string cell_of(const std::optional<std::string>& text) {
  constexpr size_t kLongest = 40;
  if (!text) return "-";
  if (text->size() <= kLongest) return *text;
  size_t end = kLongest - 3;
  while (end > 0 && ((*text)[end] & 0xC0) == 0x80) --end;  // Not inside a UTF-8 character.
  return text->substr(0, end) + "...";
}

std::string signed_exact(int64_t number) { return (number > 0 ? "+" : "") + format_exact(number); }

std::string left_out(size_t rows, size_t shown) {
  return rows > shown ? fmt::format("and {} more; --json has them all\n", rows - shown) : "";
}

std::string settings_table(const std::string& heading, const std::vector<Change>& changes) {
  Table table({{heading}, {"A"}, {"B"}});
  for (const Change& change : std::span(changes).first(std::min(changes.size(), kMostSettings)))
    table.add_row({change.name, cell_of(change.first), cell_of(change.second)});
  return table.to_string() + left_out(changes.size(), kMostSettings);
}

/// A row for the layers that change alike, the commonest change first.
std::string layers_table(const std::string& heading, const std::vector<Change>& changes) {
  using Values = std::pair<std::optional<std::string>, std::optional<std::string>>;
  std::map<Values, size_t> positions;
  std::vector<std::pair<Values, std::vector<std::string>>> groups;
  for (const Change& change : changes) {
    const auto [position, is_new] = positions.emplace(Values(change.first, change.second), groups.size());
    if (is_new) groups.push_back({position->first, {}});
    groups[position->second].second.push_back(change.name);
  }
  std::ranges::stable_sort(groups, std::greater(), [](const auto& group) { return group.second.size(); });
  Table table({{heading + " in A"}, {"in B"}, {"Layers"}});
  for (const auto& [values, layers] : std::span(groups).first(std::min(groups.size(), kMostRows)))
    table.add_row({cell_of(values.first), cell_of(values.second), some_of(layers)});
  return table.to_string() + left_out(groups.size(), kMostRows);
}

std::string weights_table(const std::vector<WeightChange>& changes) {
  struct Group {
    std::vector<std::string> layers;
    WeightChange sum;
  };
  std::map<WeightChange::Kind, Group> groups;
  for (const WeightChange& change : changes) {
    auto& [layers, sum] = groups[change.kind];
    layers.push_back(change.bytes.name);
    sum.bytes.first += change.bytes.first;
    sum.bytes.second += change.bytes.second;
    sum.changed_values += change.changed_values;
    sum.values += change.values;
    sum.largest_change = std::max(sum.largest_change, change.largest_change);
  }
  Table table({{"Weights"}, {"Bytes, B - A", Table::kRight}, {"Layers"}});
  for (const auto& [kind, group] : groups) {
    const WeightChange& sum = group.sum;
    std::string text = kKinds[static_cast<size_t>(kind)].text;
    if (kind == WeightChange::Kind::kValues) {
      text += fmt::format(": {} of {}, by up to {:.3g}", format_exact(sum.changed_values),
                          format_exact(sum.values), sum.largest_change);
    }
    table.add_row({text, signed_exact(growth(sum.bytes)), some_of(group.layers)});
  }
  return table.to_string();
}

std::string sizes_table(const EngineDiff& diff) {
  Table table({{"Bytes"}, {"A", Table::kRight}, {"B", Table::kRight}, {"B - A", Table::kRight}});
  const auto add = [&](const std::string& name, const Size& size) {
    table.add_row({name, format_exact(size.first), format_exact(size.second), signed_exact(growth(size))});
  };
  add("file", diff.file_bytes);
  for (const Size& part : diff.file_parts) {
    add("  " + part.name, part);
    if (part.name != "weights") continue;
    for (const Size& type : diff.weight_types) add("    " + type.name, type);
  }
  add("arena", diff.arena_bytes);
  return table.to_string();
}

std::string verdict(const EngineDiff& diff) {
  const int64_t bytes = growth(diff.file_bytes);
  const std::string weights = diff.weights.empty() ? " Their weights are the same." : "";
  if (bytes == 0) return "The engines differ, and have the same size." + weights;
  const int64_t sign = bytes > 0 ? 1 : -1;
  const Size& most =
      *std::ranges::max_element(diff.file_parts, {}, [&](const Size& part) { return sign * growth(part); });
  return fmt::format("B is {} {} than A, above all in its {}.{}", format_bytes(sign * bytes),
                     bytes > 0 ? "larger" : "smaller", most.name, weights);
}

std::string text_of(const EngineDiff& diff) {
  std::string text;
  for (const Section& section : kSections) {
    const std::vector<Change>& changes = diff.*section.changes;
    if (!changes.empty())
      text += (section.is_by_layer ? layers_table : settings_table)(section.heading, changes) + '\n';
  }
  if (!diff.weights.empty()) text += weights_table(diff.weights) + '\n';
  if (diff.shared_kernels < std::max(diff.kernels.first, diff.kernels.second)) {
    text += fmt::format("GPU kernels: {} in A, {} in B, {} in both\n\n", diff.kernels.first,
                        diff.kernels.second, diff.shared_kernels);
  }
  if (text.empty()) text = "Recipe, layers and weights agree; the files describe them differently.\n\n";
  return text + sizes_table(diff) + '\n' + verdict(diff) + '\n';
}

class DiffCommand : public Command {
 public:
  Usage usage() override {
    return {"diff",
            "Show how two engines differ; the exit status is 0 only if they are identical",
            {{"A", "", "An engine file", read_path(first_), true},
             {"B", "", "Another engine file", read_path(second_), true},
             json_flag(json_)},
            {"kiln diff mine.engine theirs.engine"}};
  }

  ExitStatus run() override {
    const Engine first = Engine::load(first_);
    const EngineDiff diff = diff_engines(first, Engine::load(second_));
    if (json_) {
      print_json(json_of(diff));
    } else if (diff.is_identical) {
      print(fmt::format("The engines are identical: {} bytes.\n", format_exact(diff.file_bytes.first)));
    } else {
      print(fmt::format("A: {}\nB: {}\n\n{}", printable(first_.string()), printable(second_.string()),
                        text_of(diff)));
    }
    return diff.is_identical ? kSuccess : kFailure;
  }

 private:
  std::filesystem::path first_;
  std::filesystem::path second_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace kiln::cli
