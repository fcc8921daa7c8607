// Runs any step through its operator's reference code. It is slow, and the only kernel that allocates.
#include <numeric>

#include "backends/cpu/kernel.h"

namespace kiln::cpu {
namespace {

/// Calls visit(element of `dense`, the same element of `operand`) for all of them.
template <class Visit>
void pair_elements(const Run& run, const Layout& operand, Tensor& dense, const Visit& visit) {
  const Ints strides = at_batch(operand.strides, run.batch);
  visit_type(operand.type, [&]<class T>(T) {
    T* first = run.address<T>(operand);
    Ints index(strides.size());
    for (T& element : dense.values<T>()) {
      visit(element, first[std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0})]);
      next_index(index, dense.shape());
    }
  });
}

class ReferenceKernel final : public Kernel {
 public:
  explicit ReferenceKernel(const Step& step) : step_(step) {}

  Footprint footprint() const override {
    int64_t bytes = 0;
    for (const auto* operands : {&step_.inputs, &step_.outputs}) {
      for (const Operand& operand : *operands)
        bytes += product(operand.shape).at(step_.max_batch) * size_of(compute_type(operand.type));
    }
    return {.allocated = ceil_div(bytes, static_cast<int64_t>(sizeof(float)))};
  }

  void run(const Run& run) const override {
    std::vector<Tensor> inputs;
    for (const Operand& input : step_.inputs) {
      Tensor& dense = inputs.emplace_back(input.type, at_batch(input.shape, run.batch));
      pair_elements(run, input, dense, [](auto& copy, const auto& original) { copy = original; });
    }
    // Attributes hold sizes for the largest batch, so the output's shape is the plan's to say.
    const Operand& output = step_.outputs[0];
    Tensor result(compute_type(output.type), at_batch(output.shape, run.batch));
    for (Tensor& input : inputs) input = input.converted(compute_type(input.type()));
    step_.op.evaluate(inputs, {&result, 1});
    result = result.converted(output.type);
    pair_elements(run, output, result, [](const auto& value, auto& place) { place = value; });
  }

 private:
  const Step& step_;
};

}  // namespace

void add_reference_tactics(Tactics& table) {
  const auto offer = [](const Step&) { return Offer{.microseconds = std::numeric_limits<float>::max()}; };
  table.add({"reference", offer, make_kernel<ReferenceKernel>});
}

}  // namespace kiln::cpu
