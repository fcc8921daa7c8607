// The operator: a plain struct that says everything about itself, and Op, which holds any such struct.
//
//   struct Softmax {
//     static constexpr std::string_view kName = "Softmax";   // As engine files store it.
//     static constexpr Arity kInputs = {1, 1};
//     int64_t axis = -1;
//
//     void fields(Fields& field);                            // Its attributes, by name.
//     TensorTypes infer(InputTypes inputs) const;            // Checks the inputs; the shape rule.
//     void evaluate(Inputs inputs, Outputs outputs) const;   // The reference code.
//   };
//
// It may also have label(), multiply_adds(), decompose(), needs_fp32() and works_along(), which Op describes.
// Listing it in ops/registry.cpp makes it known by name.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "graph/attributes.h"

namespace kiln {

/// To an operator every floating-point tensor is float32: FP16 is only a way to store one.
struct TensorType {
  DataType type = DataType::kFloat32;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

constexpr DataType compute_type(DataType stored) { return is_float(stored) ? DataType::kFloat32 : stored; }

using TensorTypes = std::vector<TensorType>;
using InputTypes = std::span<const TensorType>;
using Inputs = std::span<const Tensor>;
using Outputs = std::span<Tensor>;

/// The fewest and the most inputs. Only the last ones can be optional.
struct Arity {
  size_t least;
  size_t most;
};

using ValueId = int32_t;
using ValueIds = std::vector<ValueId>;
/// The values that take the place of a node's outputs, or nothing to leave the node as it is.
using Replacement = std::optional<ValueIds>;

class Op;

/// Where a decomposition writes its operators.
class Emitter {
 public:
  virtual ~Emitter() = default;
  /// Adds an operator with one output.
  virtual ValueId emit(const Op& op, const ValueIds& inputs) = 0;
  virtual ValueId emit_constant(Tensor tensor) = 0;
  virtual TensorType type_of(ValueId value) const = 0;
  /// An empty Tensor unless the value is a constant.
  virtual Tensor constant_of(ValueId value) const = 0;

  Shape shape_of(ValueId value) const { return type_of(value).shape; }
};

/// Any operator, as an immutable value.
class Op {
 public:
  template <class T>
  requires requires { T::kName; }
  Op(T op) : model_(std::make_shared<Model<T>>(std::move(op))) {}

  /// One of each, with its attributes at their defaults.
  static std::span<const Op> all();
  /// The operator called `name`. Fails on an unknown name or attribute, or an attribute of the wrong kind.
  static Op make(std::string_view name, Attributes attributes = {});

  /// The struct inside, or null if it is another.
  template <class T>
  const T* as() const {
    return name() == T::kName ? &static_cast<const Model<T>&>(*model_).op : nullptr;
  }

  std::string_view name() const { return model_->name(); }
  Arity arity() const { return model_->arity(); }
  Attributes attributes(Fields::Mode mode = Fields::Mode::kSave) const;
  /// A copy with some attributes changed.
  Op with(Attributes changes) const;

  /// The outputs' types. Fails, with the cause, on inputs or attributes that make no sense.
  TensorTypes infer(InputTypes inputs) const;
  /// Runs the reference code on inputs that infer() accepts, into outputs that have their shapes already.
  void evaluate(Inputs inputs, Outputs outputs) const { model_->evaluate(inputs, outputs); }
  /// The same for tensors of any storage type, with the checks and new outputs.
  std::vector<Tensor> evaluate(Inputs inputs) const;

  /// For people: "Conv 3x3/2 + Relu". The name by default.
  std::string label(InputTypes inputs) const { return model_->label(inputs); }
  int64_t multiply_adds(InputTypes inputs) const { return model_->multiply_adds(inputs); }
  /// The same computation in the basic operators that back ends have kernels for; nothing if this is one.
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const {
    return model_->decompose(emitter, inputs);
  }
  /// Whether the result may leave the range or precision of FP16 although the inputs do not.
  bool needs_fp32() const { return model_->needs_fp32(); }
  /// Whether it sorts, scans or looks up along an axis of an input, which then cannot shrink with the batch.
  bool works_along(InputTypes inputs, size_t input, size_t axis) const {
    return model_->works_along(inputs, input, axis);
  }

 private:
  struct Concept {
    virtual ~Concept() = default;
    virtual std::string_view name() const = 0;
    virtual Arity arity() const = 0;
    virtual Op after_fields(Fields& fields) const = 0;
    virtual TensorTypes infer(InputTypes inputs) const = 0;
    virtual void evaluate(Inputs inputs, Outputs outputs) const = 0;
    virtual std::string label(InputTypes inputs) const = 0;
    virtual int64_t multiply_adds(InputTypes inputs) const = 0;
    virtual Replacement decompose(Emitter& emitter, const ValueIds& inputs) const = 0;
    virtual bool needs_fp32() const = 0;
    virtual bool works_along(InputTypes inputs, size_t input, size_t axis) const = 0;
  };

  template <class T>
  struct Model;

  std::shared_ptr<const Concept> model_;
};

template <class T>
struct Op::Model final : Op::Concept {
  explicit Model(T value) : op(std::move(value)) {}

  std::string_view name() const override { return T::kName; }
  Arity arity() const override { return T::kInputs; }
  TensorTypes infer(InputTypes inputs) const override { return op.infer(inputs); }
  void evaluate(Inputs inputs, Outputs outputs) const override { op.evaluate(inputs, outputs); }

  Op after_fields([[maybe_unused]] Fields& fields) const override {
    T copy = op;
    if constexpr (requires { &T::fields; }) copy.fields(fields);
    return copy;
  }
  std::string label([[maybe_unused]] InputTypes inputs) const override {
    if constexpr (requires { &T::label; }) return op.label(inputs);
    return std::string(T::kName);
  }
  int64_t multiply_adds([[maybe_unused]] InputTypes inputs) const override {
    if constexpr (requires { &T::multiply_adds; }) return op.multiply_adds(inputs);
    return 0;
  }
  Replacement decompose([[maybe_unused]] Emitter& emitter,
                        [[maybe_unused]] const ValueIds& inputs) const override {
    if constexpr (requires { &T::decompose; }) return op.decompose(emitter, inputs);
    return std::nullopt;
  }
  bool needs_fp32() const override {
    if constexpr (requires { &T::needs_fp32; }) return op.needs_fp32();
    return false;
  }
  bool works_along([[maybe_unused]] InputTypes inputs, [[maybe_unused]] size_t input,
                   [[maybe_unused]] size_t axis) const override {
    if constexpr (requires { &T::works_along; }) return op.works_along(inputs, input, axis);
    return false;
  }

  T op;
};

/// Fails unless every input is floating-point.
void require_floats(InputTypes inputs);

}  // namespace kiln
