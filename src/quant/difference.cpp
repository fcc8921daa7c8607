#include "quant/difference.h"

namespace kiln {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double distance(double a, double b) {
  if (std::isfinite(a) && std::isfinite(b)) return std::abs(a - b);
  return a == b || (std::isnan(a) && std::isnan(b)) ? 0 : kInfinity;
}

/// Calls visit(actual, expected) for each element, as a T.
template <class T, class Visit>
void for_each_pair(const Tensor& actual, const Tensor& expected, const Visit& visit) {
  KILN_CHECK(actual.shape() == expected.shape());
  const Tensor left = actual.converted(data_type_of<T>());
  const Tensor right = expected.converted(data_type_of<T>());
  const std::span<const T> a = left.values<T>();
  const std::span<const T> b = right.values<T>();
  for (size_t i = 0; i < a.size(); ++i) visit(a[i], b[i]);
}

double share(int64_t count, const Tensor& tensor) {
  return count <= 0 ? 0 : static_cast<double>(count) / static_cast<double>(tensor.size());
}

/// Against a tensor of zeros, an error can only be absolute.
double relative(double error, double size) { return size > 0 ? error / size : error; }

}  // namespace

Difference difference(const Tensor& actual, const Tensor& expected) {
  if (!is_float(actual.type())) {
    int64_t unequal = 0;
    for_each_pair<int64_t>(actual, expected, [&](int64_t a, int64_t b) { unequal += a != b ? 1 : 0; });
    return {share(unequal, actual), share(unequal, actual)};
  }
  // The step between FP16's smallest numbers; and FP32's smallest normal one, below which kernels may flush.
  const double forgiven = actual.type() == DataType::kFloat16 ? 0x1p-24 : 0x1p-126;
  double error_squares = 0;
  double squares = 0;
  double largest_error = 0;
  double largest = 0;
  for_each_pair<float>(actual, expected, [&](double a, double b) {
    const double error = std::max(distance(a, b) - forgiven, 0.0);
    error_squares += error * error;
    largest_error = std::max(largest_error, error);
    if (!std::isfinite(b)) return;
    squares += b * b;
    largest = std::max(largest, std::abs(b));
  });
  return {relative(std::sqrt(error_squares), std::sqrt(squares)), relative(largest_error, largest)};
}

double share_of_outliers(const Tensor& actual, const Tensor& expected, double tolerance) {
  int64_t outliers = 0;
  for_each_pair<float>(actual, expected, [&](double a, double b) {
    if (distance(a, b) > (std::isfinite(b) ? tolerance * std::abs(b) : 0)) ++outliers;
  });
  return share(outliers - 1, actual);
}

double largest_magnitude(const Tensor& tensor) {
  const Tensor floats = tensor.converted(DataType::kFloat32);
  float largest = 0;
  for (const float value : floats.values<float>()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

bool is_finite(const Tensor& tensor) {
  const Tensor floats = tensor.converted(DataType::kFloat32);
  return std::ranges::all_of(floats.values<float>(), [](float value) { return std::isfinite(value); });
}

bool is_nowhere_finite(const Tensor& tensor) {
  const Tensor floats = tensor.converted(DataType::kFloat32);
  return floats.size() > 0 &&
         std::ranges::none_of(floats.values<float>(), [](float value) { return std::isfinite(value); });
}

bool has_nan(const Tensor& tensor) {
  const Tensor floats = tensor.converted(DataType::kFloat32);
  return std::ranges::any_of(floats.values<float>(), [](float value) { return std::isnan(value); });
}

}  // namespace kiln
