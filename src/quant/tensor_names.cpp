#include "quant/tensor_names.h"

namespace kiln {
namespace {

constexpr ValueId kAmbiguous = -1;

}  // namespace

TensorNames::TensorNames(const Graph& original) {
  const auto add = [&](const std::string& name, ValueId id) {
    ValueId& known = values_.emplace(name, id).first->second;
    if (known != id) known = kAmbiguous;
  };
  for (ValueId id = 0; id < std::ssize(original.values); ++id) {
    if (!original.values[id].constant) add(original.values[id].name, id);
  }
  // Only for values with no name of their own: a transposed twin may have the same source names.
  for (ValueId id = 0; id < std::ssize(original.values); ++id) {
    const Value& value = original.values[id];
    if (value.constant || !value.name.empty()) continue;
    for (const std::string& name : value.source_names) values_.emplace(name, id);
  }
  std::erase_if(values_, [](const auto& entry) { return entry.first.empty() || entry.second == kAmbiguous; });
}

ValueIds TensorNames::find(const Value& value) const {
  ValueIds found;
  const auto look_up = [&](const std::string& name) {
    const auto entry = values_.find(name);
    if (entry != values_.end() && std::ranges::count(found, entry->second) == 0)
      found.push_back(entry->second);
  };
  look_up(value.name);
  std::ranges::for_each(value.source_names, look_up);
  return found;
}

}  // namespace kiln
