#include "graph/attributes.h"

#include <fmt/format.h>

#include <optional>

#include "base/tensor.h"

namespace kiln {
namespace {

// Models give a single number as a list of one and the reverse, and whole numbers where reals belong.

template <class T>
std::optional<T> coerce(const Attribute& attribute);

template <>
std::optional<Ints> coerce(const Attribute& attribute) {
  if (const auto* list = std::get_if<Ints>(&attribute)) return *list;
  if (const auto* number = std::get_if<int64_t>(&attribute)) return Ints{*number};
  return std::nullopt;
}

template <>
std::optional<Reals> coerce(const Attribute& attribute) {
  if (const auto* list = std::get_if<Reals>(&attribute)) return *list;
  if (const auto* number = std::get_if<double>(&attribute)) return Reals{*number};
  if (const auto whole = coerce<Ints>(attribute)) return Reals(whole->begin(), whole->end());
  return std::nullopt;
}

template <>
std::optional<std::string> coerce(const Attribute& attribute) {
  const auto* text = std::get_if<std::string>(&attribute);
  return text != nullptr ? std::optional(*text) : std::nullopt;
}

template <class T>
std::optional<T> coerce(const Attribute& attribute) {
  const auto list = coerce<std::vector<T>>(attribute);
  return list && list->size() == 1 ? std::optional(list->front()) : std::nullopt;
}

}  // namespace

std::string to_string(const Attribute& attribute) {
  if (const auto* list = std::get_if<Ints>(&attribute)) return fmt::format("[{}]", fmt::join(*list, ", "));
  if (const auto* list = std::get_if<Reals>(&attribute)) return fmt::format("[{:g}]", fmt::join(*list, ", "));
  if (const auto* number = std::get_if<int64_t>(&attribute)) return std::to_string(*number);
  if (const auto* number = std::get_if<double>(&attribute)) return fmt::format("{:g}", *number);
  return std::get<std::string>(attribute);
}

template <class T>
void Fields::transfer(std::string_view name, T& value) {
  if (mode_ != Mode::kLoad) {
    attributes_.emplace(name, value);
    return;
  }
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return;
  std::optional<T> loaded = coerce<T>(found->second);
  if (!loaded) fail("the attribute '{}' cannot be {}", name, to_string(found->second));
  value = std::move(*loaded);
  attributes_.erase(found);
}

void Fields::operator()(std::string_view name, int64_t& value) { transfer(name, value); }
void Fields::operator()(std::string_view name, Ints& value) { transfer(name, value); }
void Fields::operator()(std::string_view name, Reals& value) { transfer(name, value); }

void Fields::operator()(std::string_view name, bool& value) {
  int64_t number = value ? 1 : 0;
  transfer(name, number);
  value = number != 0;
}

void Fields::operator()(std::string_view name, float& value) {
  double wide = value;
  transfer(name, wide);
  value = static_cast<float>(wide);
}

void Fields::operator()(std::string_view name, DataType& value) {
  std::string text(to_string(value));
  transfer(name, text);
  value = parse_data_type(text);
}

size_t Fields::choice(std::string_view name, size_t index, std::span<const std::string_view> names) {
  std::string text(names[index]);
  transfer(name, text);
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) {
    fail("the attribute '{}' is '{}', but only these are supported: {}", name, text, fmt::join(names, ", "));
  }
  return found - names.begin();
}

}  // namespace kiln
