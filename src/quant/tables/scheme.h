// The ways in which the makers of tables name a network's tensors.
#pragma once

#include <functional>
#include <optional>

#include "graph/graph.h"
#include "quant/tables/entries.h"

namespace kiln::tables {

/// What one of a table's names means to a model.
struct Meaning {
  enum class Kind {
    /// The model's `tensor`.
    kTensor,
    /// Something that only the table's maker had, such as a constant or a piece of an activation.
    kExtra,
    /// Nothing that the model has. A few of these do no harm.
    kUnknown,
    /// A layer by its position, where the model has another. So the other positions mean nothing either.
    kContradiction,
  };
  Kind kind = Kind::kUnknown;
  ValueId tensor = 0;
  /// How many times larger the maker's numbers were than the model's.
  float magnification = 1;
  /// It gives way to another entry for the same tensor.
  bool is_fallback = false;
};

struct Scheme {
  /// For people: "Caffe".
  std::string name;
  std::function<Meaning(const std::string& name)> meaning_of;
};

/// What TensorRT calls a tensor that nobody named: "(Unnamed Layer* 4) [Scale]_output", and up to version 5.0
/// "(Unnamed ITensor* 5)".
struct Unnamed {
  /// Of the layer that makes it, in the order of creation, for a network with one input.
  size_t position = 0;
  /// The layer's type, without spaces. Empty in the older form.
  std::string type;

  static std::optional<Unnamed> parse(std::string_view name);
  /// Whether it may be of a layer of that type. Plugins stand in for the activations that a version lacks.
  bool may_be(std::string_view layer_type) const;
};

/// The nodes that an importer made of each layer of the model's file, in order.
std::vector<std::span<const Node>> source_layers(const Graph& model);

/// The model's own names, with or without TensorFlow's ":0".
Scheme scheme_of_names(const Graph& model);

/// The scheme that the entries follow, among those for the model's format.
Scheme darknet_scheme(const Entries& entries, const Graph& model);
Scheme caffe_scheme(const Entries& entries, const Graph& model);

}  // namespace kiln::tables
