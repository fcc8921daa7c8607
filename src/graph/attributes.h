// An operator's attributes by name: what importers write, engine files store and the printer shows.
#pragma once

#include <map>
#include <span>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/shape.h"

namespace kiln {

using Reals = std::vector<double>;
using Attribute = std::variant<int64_t, double, std::string, Ints, Reals>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

std::string to_string(const Attribute& attribute);

/// Carries an operator's fields to or from Attributes. Each operator names its fields once, in fields().
class Fields {
 public:
  enum class Mode {
    kSave,
    kSaveWithoutSizing,
    kLoad,  ///< Takes out the attributes that it uses. Fields with no attribute keep their values.
  };

  Fields(Mode mode, Attributes& attributes) : mode_(mode), attributes_(attributes) {}

  void operator()(std::string_view name, int64_t& value);
  void operator()(std::string_view name, bool& value);
  void operator()(std::string_view name, float& value);
  void operator()(std::string_view name, Ints& value);
  void operator()(std::string_view name, Reals& value);
  void operator()(std::string_view name, DataType& value);

  /// An enumeration goes by the names that enum_names(E) lists.
  template <class E>
  requires std::is_enum_v<E>
  void operator()(std::string_view name, E& value) {
    value = static_cast<E>(choice(name, static_cast<size_t>(value), enum_names(value)));
  }

  /// A field that decides the output's shape and nothing else, so that it may differ from batch to batch.
  void sizing(std::string_view name, Ints& value) {
    if (mode_ != Mode::kSaveWithoutSizing) (*this)(name, value);
  }

 private:
  template <class T>
  void transfer(std::string_view name, T& value);
  size_t choice(std::string_view name, size_t index, std::span<const std::string_view> names);

  Mode mode_;
  Attributes& attributes_;
};

}  // namespace kiln
