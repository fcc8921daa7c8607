#include "quant/samples.h"

namespace kiln {
namespace {

/// From 0 to 1. Filters average white noise away, so it would leave the deeper layers almost idle.
Tensor random_picture(const Shape& shape, uint64_t seed) {
  constexpr int64_t kMostColours = 4;
  constexpr std::pair<int64_t, float> kSidesAndShares[] = {{32, 0.5F}, {8, 0.3F}, {1, 0.2F}};
  const size_t rows = shape[3] <= kMostColours && shape[1] > kMostColours ? 1 : 2;
  Tensor picture(DataType::kFloat32, shape);
  for (const auto& [side, share] : kSidesAndShares) {
    const Tensor noise = random_tensor(DataType::kFloat32, shape, seed * 64 + side);
    const Ints strides = row_major_strides(shape);
    Ints index(shape.size());
    const float* at = noise.values<float>().data();
    for (float& value : picture.values<float>()) {
      // Each patch takes the noise at its first corner.
      const int64_t into_patch =
          index[rows] % side * strides[rows] + index[rows + 1] % side * strides[rows + 1];
      value += share * (*(at++ - into_patch) + 1) / 2;
      next_index(index, shape);
    }
  }
  return picture;
}

Tensor random_input(DataType type, const Shape& shape, uint64_t seed) {
  if (!is_float(type) && type != DataType::kUint8) return random_tensor(type, shape, seed);
  Tensor tensor =
      shape.size() == 4 ? random_picture(shape, seed) : random_tensor(DataType::kFloat32, shape, seed);
  for (float& value : tensor.values<float>()) value = std::abs(value) * (is_float(type) ? 1.0F : 255.0F);
  return tensor.converted(type);
}

}  // namespace

Sample random_sample(const Plan& plan) {
  Sample sample;
  for (const Layout& input : plan.inputs)
    sample.push_back(random_input(input.type, at_batch(input.shape, 1), sample.size()));
  return sample;
}

std::vector<Sample> split_batch(const PlannedNetwork& network, std::span<const Tensor> inputs) {
  const int64_t batch = network.batching == Batching::kFixed ? 1 : network.batch_of(inputs).value_or(0);
  std::vector<Sample> samples(batch);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto whole = std::make_shared<Tensor>(inputs[i]);
    const Shape shape = at_batch(network.plan.inputs[i].shape, 1);
    const size_t stride = shape == whole->shape() ? 0 : whole->byte_size() / batch;
    for (int64_t sample = 0; sample < batch; ++sample) {
      const std::shared_ptr<void> start(whole, static_cast<char*>(whole->data()) + sample * stride);
      samples[sample].emplace_back(whole->type(), shape, start);
    }
  }
  return samples;
}

}  // namespace kiln
