// The nodes of a UFF file as plain records, with their references followed.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <variant>

#include "graph/attributes.h"
#include "kiln/tensor.h"

namespace kiln::uff {

/// How a tensor's axes are stored, against the canonical N, C, spatial... (for weights K, C, spatial...).
struct Order {
  /// Each stored axis's canonical place, with a mark for the run of spatial axes. None means canonical.
  Ints places;

  bool is_channels_last() const { return places.size() > 2 && places.back() == 1; }
  /// For each canonical axis, the stored one.
  Ints to_canonical(size_t rank) const;
};

struct Record {
  /// A number is a list of one.
  using Field = std::variant<Ints, Reals, std::string_view, std::vector<Order>>;

  std::string_view id;
  std::string_view operation;
  std::vector<std::string_view> inputs;
  std::map<std::string_view, Field> fields;

  /// "Conv 'stem'", to start a message with.
  std::string subject() const;
  bool has(std::string_view name) const { return fields.contains(name); }

  // These fail if the field is missing or of another kind.
  Ints integers(std::string_view name) const;
  Reals reals(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  float real(std::string_view name) const;
  std::string_view text(std::string_view name) const;

  int64_t integer_or(std::string_view name, int64_t fallback) const;
  Ints integers_or_none(std::string_view name) const;
  Order order(size_t input) const;
  /// The type of an Input or Const. As in TensorRT, every integer is an int32.
  DataType data_type() const;
  /// The contents of a Const.
  Tensor values() const;
};

struct Document {
  std::vector<Record> records;
  /// What the records' views point into.
  std::shared_ptr<const void> storage;
};

Document parse_document(std::string_view bytes);

}  // namespace kiln::uff
