// Activations as passes over a block. All families of loops share them.
#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#define HWY_TARGET_INCLUDE "backends/cpu/simd/activation.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// By the reference code, for functions that networks apply to little data.
HWY_NOINLINE Vector lane_by_lane(const Activation& activation, Vector x) {
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) lane = static_cast<float>(activation(lane));
  return load(lanes);
}

}  // namespace

void unary(const Activation& activation, BlockSize size, const Source& input, const Destination& output) {
  const float alpha = activation.alpha;
  const float beta = activation.beta;
#define KILN_ACTIVATION(name, expression) \
  case UnaryFunction::name:               \
    return map(                           \
        size, output, [=](Vector x) KILN_SIMD_LAMBDA { return expression; }, input)
  switch (activation.function) {
    KILN_ACTIVATION(kIdentity, x);
    KILN_ACTIVATION(kRelu, at_least(x, 0));
    KILN_ACTIVATION(kLeakyRelu, leaky_relu(x, splat(alpha)));
    KILN_ACTIVATION(kClip, clamp(x, alpha, beta));
    KILN_ACTIVATION(kSigmoid, sigmoid(x));
    KILN_ACTIVATION(kHardSigmoid, clamp(hn::MulAdd(x, splat(alpha), splat(beta)), 0, 1));
    KILN_ACTIVATION(kHardSwish, hard_swish(x));
    KILN_ACTIVATION(kSilu, silu(x));
    KILN_ACTIVATION(kMish, mish(x));
    KILN_ACTIVATION(kTanh, hyperbolic_tangent(x));
    KILN_ACTIVATION(kSoftplus, softplus(x));
    KILN_ACTIVATION(kElu, elu(x, alpha));
    KILN_ACTIVATION(kGelu, gelu(x));
    KILN_ACTIVATION(kErf, error_function(x));
    KILN_ACTIVATION(kNeg, hn::Neg(x));
    KILN_ACTIVATION(kAbs, hn::Abs(x));
    KILN_ACTIVATION(kFloor, hn::Floor(x));
    KILN_ACTIVATION(kCeil, hn::Ceil(x));
    KILN_ACTIVATION(kRound, hn::Round(x));
    KILN_ACTIVATION(kExp, exponential(x));
    KILN_ACTIVATION(kLog, logarithm(x));
    KILN_ACTIVATION(kSqrt, hn::Sqrt(x));
    KILN_ACTIVATION(kReciprocal, hn::Div(splat(1), x));
    KILN_ACTIVATION(kNot, hn::IfThenElseZero(hn::Eq(x, splat(0)), splat(1)));
    default:
      return map(
          size, output, [&](Vector x) KILN_SIMD_LAMBDA { return lane_by_lane(activation, x); }, input);
  }
#undef KILN_ACTIVATION
}

void finish_in_place(BlockSize size, const Results& results) {
  const auto& [output, epilogue, skip] = results;
  const auto add_skip_to = [&](const auto& activate) KILN_SIMD_LAMBDA {
    map(
        size, results.output, [&](Vector x, Vector y) KILN_SIMD_LAMBDA { return hn::Add(activate(x), y); },
        Source(results.output), results.skip);
  };
  if (skip.data != nullptr && epilogue->activation.function == UnaryFunction::kSilu) {
    add_skip_to([](Vector x) KILN_SIMD_LAMBDA { return silu(x); });
  } else {
    if (!epilogue->activation.is_identity()) unary(epilogue->activation, size, output, output);
    if (skip.data == nullptr) return;
    add_skip_to([](Vector x) KILN_SIMD_LAMBDA { return x; });
  }
  if (!epilogue->after_skip.is_identity()) unary(epilogue->after_skip, size, output, output);
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
