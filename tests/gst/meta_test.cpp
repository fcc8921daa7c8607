// The names are spelt out, as in a user's program, so that a change to one fails a test.
#include <gtest/gtest.h>

#include "gst/chain.h"
#include "gst/regions.h"

namespace kiln::gst::test {
namespace {

std::string text_of(const GstStructure* structure) {
  const std::unique_ptr<char, decltype(&g_free)> text(gst_structure_to_string(structure), g_free);
  return text.get();
}

std::string parameter_of(Region* region, const char* name) {
  return text_of(gst_video_region_of_interest_meta_get_param(region, name));
}

template <class Value>
std::vector<Value> data_of(const GstStructure* fields) {
  gsize size = 0;
  auto* bytes = static_cast<GBytes*>(g_value_get_boxed(gst_structure_get_value(fields, "data")));
  const auto* values = static_cast<const Value*>(g_bytes_get_data(bytes, &size));
  const size_t count = size / sizeof(Value);
  return {values, values + count};
}

std::vector<float> corners_of(const Box& box) { return {box.x1, box.y1, box.x2, box.y2}; }

class Meta : public ::testing::Test {
 protected:
  Region* add_foreign(const char* type, const char* parameter = nullptr) {
    Region* region = gst_buffer_add_video_region_of_interest_meta(frame.get(), type, 16, 8, 32, 16);
    if (parameter != nullptr)
      gst_video_region_of_interest_meta_add_param(region, gst_structure_from_string(parameter, nullptr));
    return region;
  }

  void attach_one_of_each() {
    FoundObject object = object_at({16.25F, 8, 48, 24});
    object.mask = std::make_shared<Mask>(Mask{2, 1, {0, 1}});
    Tensor tensor(DataType::kInt32, {1, 2});
    tensor.values<int32_t>()[1] = 9;
    attach(frame, video,
           {.objects = {object},
            .class_map = std::make_shared<ClassMap>(ClassMap{2, 1, 3, {-1, 2}, {0, -16, 128, 80}}),
            .tensors = {{"scores", tensor}}});
    attach(frame, video, {.attributes = {{0, 4, 0.5F, "red"}}}, 1);
  }

  GstVideoInfo video = video_of("format=I420,width=128,height=64");
  Buffer frame = filled_frame(video);
};

TEST_F(Meta, AnObjectIsARegionOfInterest) {
  FoundObject object = object_at({-8, 8.5F, 48.25F, 80}, "cat", 3);
  object.border_color = {1, 0, 0.2F, 1};
  attach(frame, video, {.objects = {object}});
  Region* region = regions_of(frame.get()).at(0);
  EXPECT_STREQ(g_quark_to_string(region->roi_type), "cat");
  EXPECT_EQ((std::vector{region->x, region->y, region->w, region->h}), (std::vector<guint>{0, 9, 48, 55}));
  EXPECT_EQ(region->id, 1);
  EXPECT_EQ(region->parent_id, -1);
  EXPECT_EQ(
      parameter_of(region, "detection"),
      "detection, gie_unique_id=(int)7, label_id=(int)3, confidence=(double)0.75, x_min=(double)-0.0625, "
      "y_min=(double)0.1328125, x_max=(double)0.376953125, y_max=(double)1.25, border_color=(uint)" +
          std::to_string(0xFFFF0033) + ";");

  const KnownObject known = read_known_objects(frame.get(), video).at(0);
  EXPECT_EQ(corners_of(known.box), corners_of(object.box));
  EXPECT_EQ(known.source_id, 7);
  EXPECT_EQ(known.class_id, 3);
  EXPECT_FALSE(known.track_id);
}

TEST_F(Meta, AnswersAboutAWholeFrameGetARegionOfTheirOwn) {
  attach(frame, video, {.attributes = {{1, 4, 0.5F, "night"}}});
  Region* region = regions_of(frame.get()).at(0);
  EXPECT_EQ((std::vector{region->x, region->y, region->w, region->h}), (std::vector<guint>{0, 0, 128, 64}));
  EXPECT_EQ(read_known_objects(frame.get(), video).at(0).class_id, -1);
  EXPECT_EQ(parameter_of(region, "classification"),
            "classification, gie_unique_id=(int)7, index=(int)1, label_id=(int)4, label=(string)night, "
            "confidence=(double)0.5, classifier_type=(string)\"\";");
}

TEST_F(Meta, RegionsWithoutIdsOfTheirOwnGetThem) {
  add_foreign("a");
  add_foreign("b")->id = 1;
  add_foreign("c")->id = 1;
  const std::vector<KnownObject> known = read_known_objects(frame.get(), video);
  attach(frame, video, {.objects = {object_at({20, 10, 30, 20})}}, known.at(2).id);
  std::vector<int> ids;
  for (const Region* region : regions_of(frame.get())) ids.push_back(region->id);
  EXPECT_EQ(ids, (std::vector{2, 1, 3, 4}));
  EXPECT_EQ(regions_of(frame.get()).back()->parent_id, 3);
}

TEST_F(Meta, ReadsOtherElementsRegions) {
  add_foreign("onnx-object_detector", "extra-data, label=dog, score=0.5");
  Region* tracked = add_foreign("car", "detection, confidence=0.25, label_id=2");
  for (const char* parameter : {"object_id, id=31", "colour_model, label=blue"})
    gst_video_region_of_interest_meta_add_param(tracked, gst_structure_from_string(parameter, nullptr));
  add_foreign(nullptr, "mask, width=2, height=2, data=words");

  const std::vector<Annotations::Object> objects = read_annotations(frame.get(), video).objects;
  ASSERT_EQ(objects.size(), 3);
  EXPECT_EQ(objects[0].label, "dog");
  EXPECT_EQ(objects[0].score, 0.5F);
  EXPECT_TRUE(objects[0].answers.empty());
  EXPECT_EQ(objects[1].class_id, 2);
  EXPECT_EQ(objects[1].track_id, 31);
  EXPECT_EQ(objects[1].answers, std::vector<std::string>{"blue"});
  EXPECT_EQ(corners_of(objects[2].box), (std::vector<float>{16, 8, 48, 24}));
  EXPECT_TRUE(objects[2].mask.values.empty());
}

TEST_F(Meta, ARegionThatWasMovedIsWhereItWasMovedTo) {
  attach(frame, video, {.objects = {object_at({16.25F, 8, 48, 24})}});
  regions_of(frame.get())[0]->x = 40;
  EXPECT_EQ(corners_of(read_known_objects(frame.get(), video).at(0).box),
            (std::vector<float>{40, 8, 72, 24}));
}

TEST_F(Meta, MapsAndTensorsOutliveTheirFindingsAndTheirBuffer) {
  attach_one_of_each();
  frame.reset(gst_buffer_copy_deep(frame.get()));
  GstStructure* map =
      gst_custom_meta_get_structure(gst_buffer_get_custom_meta(frame.get(), "KilnClassMapMeta"));
  GstStructure* tensor =
      gst_custom_meta_get_structure(gst_buffer_get_custom_meta(frame.get(), "KilnTensorMeta"));
  EXPECT_EQ(data_of<int32_t>(map), (std::vector{-1, 2}));
  EXPECT_EQ(data_of<int32_t>(tensor), (std::vector{0, 9}));
  EXPECT_EQ(data_of<float>(gst_video_region_of_interest_meta_get_param(regions_of(frame.get())[0], "mask")),
            (std::vector<float>{0, 1}));
  gst_structure_remove_field(map, "data");
  gst_structure_remove_field(tensor, "data");
  EXPECT_EQ(text_of(map),
            "KilnClassMapMeta, gie_unique_id=(int)7, parent_id=(int)-1, width=(int)2, height=(int)1, "
            "class_count=(int)3, x_min=(double)0, y_min=(double)-0.25, x_max=(double)1, y_max=(double)1.25;");
  EXPECT_EQ(
      text_of(tensor),
      "KilnTensorMeta, gie_unique_id=(int)7, parent_id=(int)-1, name=(string)scores, type=(string)int32, "
      "shape=(gint64)< 1, 2 >;");
}

TEST_F(Meta, AllOfItSurvivesConvertingAndScaling) {
  attach_one_of_each();
  frame =
      Chain(
          "videoconvert ! video/x-raw,format=RGB ! videoscale ! video/x-raw,width=256,height=128 ! identity",
          video)
          .process(std::move(frame));
  const Annotations scaled = read_annotations(frame.get(), video_of("format=RGB,width=256,height=128"));
  ASSERT_EQ(scaled.objects.size(), 1);
  EXPECT_EQ(corners_of(scaled.objects[0].box), (std::vector<float>{32.5F, 16, 96, 48}));
  EXPECT_EQ(scaled.objects[0].answers, std::vector<std::string>{"red"});
  EXPECT_EQ(scaled.objects[0].mask.width, 2);
  ASSERT_EQ(scaled.segmentations.size(), 1);
  EXPECT_EQ(corners_of(scaled.segmentations[0].box), (std::vector<float>{0, -32, 256, 160}));
  EXPECT_NE(gst_buffer_get_custom_meta(frame.get(), "KilnTensorMeta"), nullptr);
}

TEST_F(Meta, LabelsBecomeValidText) {
  attach(frame, video, {.objects = {object_at({0, 0, 9, 9}, "caf\xE9")}});
  EXPECT_EQ(read_annotations(frame.get(), video).objects.at(0).label, "caf\uFFFD");
}

}  // namespace
}  // namespace kiln::gst::test
