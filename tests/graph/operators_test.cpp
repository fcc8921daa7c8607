// What ONNX's conformance cases, which tests/importers runs, leave out: our own forms, and the messages.
#include "graph/ops/convolution.h"
#include "graph/ops/einsum.h"
#include "support/support.h"

namespace kiln::test {
namespace {

TEST(Conv, EpilogueIsActivationThenSkipThenActivation) {
  const Op conv = Conv{.epilogue = {{UnaryFunction::kLeakyRelu, 0.5F}, {UnaryFunction::kRelu}}};
  const std::vector inputs = {floats({1, 1, 1, 3}, {1, -3, -9}), floats({1, 1, 1, 1}, {2}), floats({1}, {2}),
                              floats({1, 1, 1, 3}, {5, 5, 5})};
  EXPECT_TRUE(is_close(conv.evaluate(inputs)[0], floats({1, 1, 1, 3}, {9, 3, 0}), 0));
}

TEST(Conv, DescribesItself) {
  const Op conv = Conv{.window = {.strides = {2, 2}}, .group = 8, .epilogue = {{UnaryFunction::kRelu}}};
  const TensorTypes inputs = {{.shape = {1, 8, 9, 9}}, {.shape = {8, 1, 3, 3}}};
  EXPECT_EQ(conv.label(inputs), "Conv 3x3/2 depthwise + Relu");
  EXPECT_EQ(conv.multiply_adds(inputs), 8 * 4 * 4 * 9);
}

TEST(Binary, IntegerDivisionNeverTraps) {
  const std::vector inputs = {make_tensor<int64_t>({3}, {-7, 5, INT64_MIN}),
                              make_tensor<int64_t>({3}, {2, 0, -1})};
  EXPECT_EQ(to_vector<int64_t>(Op(Binary{BinaryFunction::kDiv}).evaluate(inputs)[0]),
            (Ints{-3, 0, INT64_MIN}));
  EXPECT_EQ(to_vector<int64_t>(Op(Binary{BinaryFunction::kMod}).evaluate(inputs)[0]), (Ints{1, 0, 0}));
  EXPECT_EQ(to_vector<int64_t>(Op(Binary{BinaryFunction::kFmod}).evaluate(inputs)[0]), (Ints{-1, 0, 0}));
}

TEST(Reduce, OfNoIntegersGivesTheEndOfTheirType) {
  const auto of_none = [](const std::string& reduction, DataType type) {
    const Op op = Op::make("Reduce", {{"reduction", reduction}});
    return to_vector<int64_t>(op.evaluate(std::vector{Tensor(type, {0})})[0]);
  };
  EXPECT_EQ(of_none("Max", DataType::kInt32), Ints{INT32_MIN});
  EXPECT_EQ(of_none("Min", DataType::kInt8), Ints{INT8_MAX});
  EXPECT_EQ(of_none("Max", DataType::kBool), Ints{0});
}

TEST(Gather, ClampsIndices) {
  const std::vector inputs = {floats({3}, {1, 2, 3}), make_tensor<int64_t>({3}, {-1, 99, -99})};
  EXPECT_TRUE(is_close(Op::make("Gather").evaluate(inputs)[0], floats({3}, {3, 3, 1}), 0));
}

TEST(Pad, MayCropAllOfItsInputIfItPadsWithAConstant) {
  const std::vector inputs = {floats({3}, {1, 2, 3})};
  const Op pad = Op::make("Pad", {{"pads", Ints{-4, 2}}, {"value", 7}});
  EXPECT_TRUE(is_close(pad.evaluate(inputs)[0], floats({1}, {7}), 0));
  EXPECT_TRUE(fails_with(
      [&] {
        pad.with({{"mode", "edge"}}).evaluate(inputs);
      },
      "nothing is left of axis 0"));
}

TEST(Operators, SayWhyTheyRefuseTheirInputs) {
  struct Refusal {
    std::string_view op;
    Attributes attributes;
    std::vector<Shape> inputs;
    std::string_view message;
  };
  const auto einsum = [](std::string_view equation) { return Op(Einsum::of(equation)).attributes(); };
  const Shape image = {1, 4, 8, 8};
  const Refusal refusals[] = {
      {"Conv", {}, {image}, "it needs 2 inputs but has 1"},
      {"Conv", {}, {image, {2, 3, 1, 1}}, "the input has 4 channels but the weights expect 3"},
      {"Conv", {}, {image, {2, 4, 9, 9}}, "the input 1x4x8x8 is too small for a window of 9"},
      {"Conv", {}, {image, {2, 4, 1, 1}, {3}}, "the bias is 3 but there are 2 output channels"},
      {"Conv", {{"group", 0}}, {image, {2, 4, 1, 1}}, "0 groups do not divide 2 channels"},
      {"Conv", {{"strides", Ints{1, 0}}}, {image, {2, 4, 1, 1}}, "'strides' has 0"},
      {"ConvTranspose", {{"pads", Ints{4, 4, 4, 4}}}, {image, {4, 2, 1, 1}}, "the padding leaves no output"},
      {"Pool", {}, {image}, "'kernel_shape' has 0"},
      {"BatchNorm", {}, {image, {4}, {4}, {3}, {4}}, "4 channels but the statistics are 3"},
      {"Concat", {}, {image, {1, 4, 7, 8}}, "axis 2 has 8 against 7"},
      {"MatMul", {}, {{2, 3}, {4, 5}}, "it cannot multiply 2x3 by 4x5"},
      {"Reshape", {{"shape", Ints{-1, -1}}}, {image}, "it cannot reshape 1x4x8x8 to [-1, -1]"},
      {"Reshape", {{"shape", Ints{-1, 3}}}, {image}, "it cannot reshape 1x4x8x8 to [-1, 3]"},
      {"Resize", {{"scales", Reals{1, 1, 1, 0}}}, {image}, "it cannot resize an axis from 8 to 0"},
      {"Resize", {{"sizes", Ints{2, 2}}, {"axes", Ints{3, -1}}}, {image}, "it names axis 3 twice"},
      {"Resize",
       {{"sizes", 2}, {"axes", 3}, {"coordinate_transformation_mode", "tf_crop_and_resize"}},
       {image},
       "needs a roi of 2 finite numbers"},
      {"Sequence", {{"bounds", Reals{0, 5, 0}}}, {{}}, "it cannot count from 0 to 5 by 0"},
      {"Sequence", {{"bounds", Reals{0, 1e30, 1}}}, {{}}, "it cannot count from 0 to 1e+30 by 1"},
      {"Einsum", einsum("ij,jk"), {{2, 3}}, "the equation 'ij,jk': it has 2 terms for 1 inputs"},
      {"Einsum", einsum("ij,jk"), {{2, 3}, {4, 5}}, "axis 0 of 'jk' has 4 elements, but 3 in another input"},
      {"Einsum", einsum("ij...k"), {{2, 3}}, "'ij...k' does not fit an input of 2x3"},
      {"Einsum", einsum("ii"), {{1, 3}}, "the diagonal of 'ii' is not square"},
      {"Einsum", einsum("...i...->i"), {{2, 3}}, "only letters and one ellipsis"},
      {"Einsum", einsum("ij->k"), {{2, 3}}, "no input has the output's 'k'"},
      {"Einsum", einsum("ij->ii"), {{2, 3}}, "the output has 'i' twice"},
      {"Slice", {{"starts", 0}, {"ends", 1}, {"steps", 0}}, {image}, "a step is 0"},
      {"Softmax", {{"axis", 4}}, {image}, "axis 4 is out of range for 4 dimensions"},
      {"Split",
       {{"axis", 1}, {"split", Ints{1, 2}}},
       {image},
       "it cannot split axis 1 of 1x4x8x8 into [1, 2]"},
      {"Squeeze", {{"axes", 1}}, {image}, "axis 1 of 1x4x8x8 is not of size 1"},
      {"Transpose", {{"perm", Ints{0, 1, 1, 2}}}, {image}, "[0, 1, 1, 2] is not an order of 4 axes"},
      {"Expand", {{"shape", Ints{1LL << 40, 1, 1, 1}}}, {image}, "is too large"},
  };
  for (const Refusal& refusal : refusals) {
    TensorTypes inputs;
    for (const Shape& shape : refusal.inputs) inputs.push_back({.shape = shape});
    EXPECT_TRUE(fails_with([&] { Op::make(refusal.op, refusal.attributes).infer(inputs); }, refusal.message))
        << refusal.message;
  }
}

}  // namespace
}  // namespace kiln::test
