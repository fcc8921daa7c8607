// Protobuf's text format, read without a schema, since every fork of Caffe has its own.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "graph/attributes.h"

namespace kiln::caffe {

/// `name: value`, or `name { fields }`. The readers mark what they read, so that the rest can be refused.
/// They fail, with the line, on a value of the wrong kind, and on a repeat of a field that is not a list.
struct Field {
  std::string name;
  int line = 0;
  std::string value;
  bool is_block = false;
  std::list<Field> fields;
  bool was_read = false;

  bool has(std::string_view key) const;
  /// An empty one if there is none.
  Field& block(std::string_view key);
  std::vector<Field*> blocks(std::string_view key);

  // With no fallback, the field is required.
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {});
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {});
  /// An integer of at least 1.
  int64_t count(std::string_view key, std::optional<int64_t> fallback = {});
  float real(std::string_view key, std::optional<float> fallback = {});
  bool flag(std::string_view key, bool fallback);
  /// The value's place among `choices`, of which the first is the default.
  size_t choice(std::string_view key, std::initializer_list<std::string_view> choices);

  std::vector<std::string> texts(std::string_view key);
  Ints integers(std::string_view key);
  Reals reals(std::string_view key);
};

/// The whole text as one block. Errors start with the line.
Field parse_prototxt(std::string_view text);

/// The name of the first field, if the text starts with one.
std::string_view first_field_name(std::string_view text);

}  // namespace kiln::caffe
