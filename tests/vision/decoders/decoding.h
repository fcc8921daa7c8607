// A decoder at work on outputs that a test writes by hand.
#pragma once

#include "support/support.h"
#include "vision/decoders/box_decoder.h"

namespace kiln::test {

struct Expected {
  int class_id = 0;
  float score = 0;
  Box box;
};

/// The logistic function is 3/4 here, and 1/4 at its negative.
inline const float kLn3 = std::log(3.0F);

/// A network whose input is 64 wide and 32 high. At strides of 8, 16 and 32 it has 42 cells.
class Decoding : public ::testing::Test {
 protected:
  /// Zeros follow the `values`.
  void add(const std::string& name, const Shape& shape, std::vector<float> values = {},
           DataType type = DataType::kFloat32) {
    values.resize(element_count(shape));
    network.outputs.push_back({name, type, shape});
    tensors.push_back(make_tensor(shape, values).converted(type));
  }

  float& at(size_t output, int64_t index) { return tensors[output].values<float>()[index]; }

  void clear() {
    network.outputs.clear();
    tensors.clear();
  }

  /// Stores the 4-D outputs as IoFormat::kFp16Nhwc does.
  void move_to_fp16_nhwc() {
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Shape shape = tensors[i].shape();
      if (shape.size() != 4) continue;
      Tensor moved(tensors[i].type(), {1, shape[2], shape[3], shape[1]});
      copy_strided(tensors[i], 0, {0, shape[3], 1, shape[2] * shape[3]}, moved);
      tensors[i] = is_float(moved.type()) ? moved.converted(DataType::kFloat16) : moved;
      network.outputs[i] = {.name = network.outputs[i].name,
                            .type = tensors[i].type(),
                            .shape = moved.shape(),
                            .is_moved_to_nhwc = true};
    }
  }

  std::vector<Candidate> decode(std::string_view parser = "") {
    decoder = create_box_decoder(parser, network, options);
    outputs = {};
    for (const RowQuery& query : decoder->request().queries)
      outputs.rows.push_back(select_rows(query, tensors));
    return decoder->decode(outputs);
  }

  void expect(std::string_view parser, const std::vector<Expected>& expected, float tolerance = 1e-5F) {
    SCOPED_TRACE(parser);
    const std::vector<Candidate> found = decode(parser);
    ASSERT_EQ(found.size(), expected.size());
    for (size_t i = 0; i < found.size(); ++i) {
      EXPECT_EQ(found[i].class_id, expected[i].class_id);
      EXPECT_NEAR(found[i].score, expected[i].score, tolerance);
      for (float Box::*side : {&Box::x1, &Box::y1, &Box::x2, &Box::y2}) {
        EXPECT_NEAR(found[i].box.*side, expected[i].box.*side, tolerance * 64);
      }
    }
  }

  ::testing::AssertionResult refuses(std::string_view parser, std::string_view part) {
    return fails_with([&] { decode(parser); }, part);
  }

  NetworkInfo network = {.input = {{1, 3, 32, 64}, AxisOrder::kNchw}};
  DecoderOptions options = {.threshold = 0.25F};
  std::vector<Tensor> tensors;
  std::unique_ptr<BoxDecoder> decoder;
  SampleOutputs outputs;
  CapturedLog log;
};

/// The rounding of one FP16 number near 1.
constexpr float kHalfTolerance = 0x1p-11F;

}  // namespace kiln::test
