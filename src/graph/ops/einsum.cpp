#include "graph/ops/einsum.h"

#include <map>
#include <numeric>

#include "graph/ops/elementwise.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/size_checks.h"

namespace kiln {
namespace {

/// A character for each axis.
using Labels = std::string;

/// The axes under an ellipsis take the last of these, which no equation may hold.
constexpr std::string_view kEllipsisLabels = "0123456789:;";
static_assert(kEllipsisLabels.size() == kMaxRank);
constexpr std::string_view kEllipsis = "...";

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }
bool is_letter(char label) { return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z'); }

/// Those of `labels` that are among `others`, or else those that are not.
Labels filtered(Labels labels, std::string_view others, bool are_among) {
  std::erase_if(labels, [&](char label) { return has(others, label) != are_among; });
  return labels;
}
Labels among(const Labels& labels, std::string_view others) { return filtered(labels, others, true); }
Labels without(const Labels& labels, std::string_view others) { return filtered(labels, others, false); }

/// A term of an equation, with its ellipsis standing for `hidden` axes.
Labels spelled_out(std::string term, size_t hidden) {
  const size_t dots = term.find(kEllipsis);
  if (dots != std::string::npos) term.erase(dots, kEllipsis.size());
  if (!std::ranges::all_of(term, is_letter)) fail("a term may hold only letters and one ellipsis");
  if (dots != std::string::npos) term.insert(dots, kEllipsisLabels.substr(kMaxRank - hidden));
  return term;
}

/// An equation, checked against its inputs.
struct Equation {
  std::vector<Labels> inputs;
  Labels output;
  /// After broadcasting.
  std::map<char, int64_t> sizes;

  Equation(const Ints& characters, InputTypes types) {
    std::string text(characters.begin(), characters.end());
    std::erase(text, ' ');
    with_subject(fmt::format("the equation '{}'", text), [&] {
      const size_t arrow = text.find("->");
      read_inputs(text.substr(0, arrow), types);
      read_output(arrow == std::string::npos ? implied_output(text) : text.substr(arrow + 2));
    });
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes.at(label));
    return shape;
  }

 private:
  /// The ellipsis, then the letters that occur once, in alphabetical order.
  static std::string implied_output(const std::string& text) {
    std::string letters = text;
    std::erase_if(letters,
                  [&](char label) { return !is_letter(label) || std::ranges::count(text, label) > 1; });
    std::ranges::sort(letters);
    return std::string(kEllipsis) + letters;
  }

  void read_inputs(const std::string& text, InputTypes types) {
    const auto terms = static_cast<size_t>(std::ranges::count(text, ',') + 1);
    if (terms != types.size()) fail("it has {} terms for {} inputs", terms, types.size());
    size_t start = 0;
    for (const TensorType& type : types) {
      const std::string term = text.substr(start, text.find(',', start) - start);
      start += term.size() + 1;
      const size_t rank = type.shape.size();
      const Labels labels = spelled_out(term, rank - std::min(rank, spelled_out(term, 0).size()));
      if (labels.size() != rank) fail("'{}' does not fit an input of {}", term, to_string(type.shape));
      for (size_t axis = 0; axis < rank; ++axis) {
        const char label = labels[axis];
        const int64_t own = type.shape[axis];
        int64_t& size = sizes.emplace(label, 1).first->second;
        if (own != type.shape[labels.find(label)]) fail("the diagonal of '{}' is not square", term);
        if (size != 1 && own != 1 && size != own)
          fail("axis {} of '{}' has {} elements, but {} in another input", axis, term, own, size);
        if (own != 1) size = own;
      }
      inputs.push_back(labels);
    }
  }

  void read_output(const std::string& term) {
    output = spelled_out(
        term, std::ranges::count_if(kEllipsisLabels, [&](char label) { return sizes.contains(label); }));
    for (const char label : output) {
      if (!sizes.contains(label)) fail("no input has the output's '{}'", label);
      if (std::ranges::count(output, label) > 1) fail("the output has '{}' twice", label);
    }
  }
};

/// Writes the steps of a summation.
class Contraction {
 public:
  struct Term {
    ValueId value;
    Labels labels;
  };

  explicit Contraction(Emitter& emitter) : emitter_(emitter) {}

  /// `labels` are the term's own, in another order.
  ValueId ordered(const Term& term, const Labels& labels) const {
    if (labels == term.labels) return term.value;
    Ints permutation;
    for (const char label : labels) permutation.push_back(static_cast<int64_t>(term.labels.find(label)));
    return emitter_.emit(Transpose{permutation}, {term.value});
  }

  /// The term with each label once, and summed over those that are not `needed`.
  Term simplified(Term term, const Labels& needed) const {
    for (size_t axis = term.labels.size(); axis-- > 0;) {
      const size_t first = term.labels.find(term.labels[axis]);
      if (first < axis) term = diagonal(term, first, axis);
    }
    Ints axes;
    for (const char label : without(term.labels, needed))
      axes.push_back(static_cast<int64_t>(term.labels.find(label)));
    if (axes.empty()) return term;
    return {emitter_.emit(Reduce{Reduction::kSum, axes, false}, {term.value}), among(term.labels, needed)};
  }

  /// Of simplified terms, summed over their common labels that are not `needed`.
  Term product(Term a, Term b, const Labels& needed) const {
    const Labels common = among(a.labels, b.labels);
    const Labels stack = among(common, needed);
    const Labels depth = without(common, needed);
    const Labels rows = without(a.labels, common);
    const Labels columns = without(b.labels, common);
    a = broadcast_along(depth, a, b);
    b = broadcast_along(depth, b, a);
    const ValueIds factors = {matrices(a, stack, rows, depth), matrices(b, stack, depth, columns)};
    const ValueId result =
        emitter_.emit(depth.empty() ? Op(Binary{BinaryFunction::kMul}) : MatMul{}, factors);

    Shape shape = emitter_.shape_of(result);
    shape.resize(stack.size());
    for (const Shape& part : {sizes(a, rows), sizes(b, columns)})
      shape.insert(shape.end(), part.begin(), part.end());
    return {emit_reshape(emitter_, result, shape), stack + rows + columns};
  }

 private:
  Shape sizes(const Term& term, const Labels& labels) const {
    const Shape all = emitter_.shape_of(term.value);
    Shape shape;
    for (const char label : labels) shape.push_back(all[term.labels.find(label)]);
    return shape;
  }

  /// In a square of side n whose axes are merged, the diagonal is every (n + 1)th element.
  Term diagonal(const Term& term, size_t first, size_t second) const {
    Ints order = identity_permutation(term.labels.size());
    std::rotate(order.begin() + first + 1, order.begin() + second, order.begin() + second + 1);
    Shape shape = emitter_.shape_of(term.value);
    const int64_t side = shape[first];
    shape[first] *= side;
    shape.erase(shape.begin() + second);
    const ValueId merged = emit_reshape(emitter_, emitter_.emit(Transpose{order}, {term.value}), shape);
    const Slice slice = {{0}, {side * side}, {static_cast<int64_t>(first)}, {side + 1}};
    return {emitter_.emit(slice, {merged}), Labels(term.labels).erase(second, 1)};
  }

  /// A matrix product broadcasts its stacks, but not the axes that it sums over.
  Term broadcast_along(const Labels& labels, const Term& term, const Term& other) const {
    const Shape own = emitter_.shape_of(term.value);
    Shape shape = own;
    for (const char label : labels) {
      int64_t& size = shape[term.labels.find(label)];
      if (size == 1) size = sizes(other, {label})[0];
    }
    return shape == own ? term : Term{emitter_.emit(Expand{shape}, {term.value}), term.labels};
  }

  ValueId matrices(const Term& term, const Labels& stack, const Labels& rows, const Labels& columns) const {
    Shape shape = sizes(term, stack);
    shape.push_back(element_count(sizes(term, rows)));
    shape.push_back(element_count(sizes(term, columns)));
    return emit_reshape(emitter_, ordered(term, stack + rows + columns), shape);
  }

  Emitter& emitter_;
};

}  // namespace

TensorTypes Einsum::infer(InputTypes inputs) const {
  require_floats(inputs);
  const Equation parsed(equation, inputs);
  return {{DataType::kFloat32, parsed.shape_of(parsed.output)}};
}

void Einsum::evaluate(Inputs inputs, Outputs outputs) const {
  TensorTypes types;
  for (const Tensor& input : inputs) types.push_back({input.type(), input.shape()});
  const Equation parsed(equation, types);
  Labels all = parsed.output;
  for (const auto& [label, size] : parsed.sizes) {
    if (!has(all, label)) all += label;
  }
  const Shape space = parsed.shape_of(all);
  const int64_t terms = element_count(space) / outputs[0].size();

  std::vector<Ints> strides(inputs.size(), Ints(all.size()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Ints own = broadcast_strides(inputs[i].shape(), inputs[i].shape());
    for (size_t axis = 0; axis < own.size(); ++axis)
      strides[i][all.find(parsed.inputs[i][axis])] += own[axis];
  }
  Ints index(all.size());
  for (float& y : outputs[0].values<float>()) {
    double sum = 0;
    for (int64_t term = 0; term < terms; ++term, next_index(index, space)) {
      double product = 1;
      for (size_t i = 0; i < inputs.size(); ++i)
        product *= inputs[i].values<float>()[std::inner_product(index.begin(), index.end(),
                                                                strides[i].begin(), int64_t{0})];
      sum += product;
    }
    y = static_cast<float>(sum);
  }
}

int64_t Einsum::term_count(InputTypes inputs) const {
  const Equation parsed(equation, inputs);
  int64_t count = 1;
  for (const auto& [label, size] : parsed.sizes) count = bounded_product(count, size);
  return count;
}

Replacement Einsum::decompose(Emitter& emitter, const ValueIds& inputs) const {
  TensorTypes types;
  for (const ValueId input : inputs) types.push_back(emitter.type_of(input));
  const Equation parsed(equation, types);
  const auto needed_after = [&](size_t i) {
    return std::accumulate(parsed.inputs.begin() + i + 1, parsed.inputs.end(), parsed.output);
  };

  const Contraction steps(emitter);
  Contraction::Term result = steps.simplified({inputs[0], parsed.inputs[0]}, needed_after(0));
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Labels needed = needed_after(i);
    result = steps.product(result, steps.simplified({inputs[i], parsed.inputs[i]}, needed + result.labels),
                           needed);
  }
  return {{steps.ordered(result, parsed.output)}};
}

}  // namespace kiln
