#include "vision/results/clustering.h"

#include <random>

#include "reading.h"
#include "vision/results/box_index.h"

namespace kiln {
namespace {

using test::expect_box;
using Floats = std::vector<float>;

/// Boxes that are scattered around some objects, in quarters of a pixel.
std::vector<Candidate> crowd(unsigned seed, int count, int object_count) {
  std::minstd_rand random(seed);
  const auto below = [&](unsigned limit) { return static_cast<float>(random() % limit); };
  std::vector<std::array<float, 4>> objects(object_count);
  for (auto& object : objects) object = {below(400), below(300), 20 + below(160), 20 + below(160)};
  std::vector<Candidate> candidates;
  for (int i = 0; i < count; ++i) {
    std::array<float, 4> box = objects[random() % object_count];
    for (float& value : box) value += below(80) / 4;
    candidates.push_back({0, (1 + below(64)) / 64, {box[0], box[1], box[0] + box[2], box[1] + box[3]}});
  }
  return candidates;
}

Floats scores_of(const std::vector<Candidate>& candidates) {
  Floats scores;
  for (const Candidate& candidate : candidates) scores.push_back(candidate.score);
  return scores;
}

void expect_boxes(const std::vector<Candidate>& found, const std::vector<Box>& expected,
                  float tolerance = 0) {
  ASSERT_EQ(found.size(), expected.size());
  for (size_t i = 0; i < found.size(); ++i) expect_box(found[i].box, expected[i], tolerance);
}

TEST(Suppression, MeasuresOverlap) {
  EXPECT_FLOAT_EQ(intersection_over_union({0, 0, 2, 2}, {1, 1, 3, 3}), 1.0F / 7);
  EXPECT_EQ(intersection_over_union({0, 0, 1, 1}, {2, 2, 3, 3}), 0);
  EXPECT_EQ(intersection_over_union({1, 1, 1, 1}, {1, 1, 1, 1}), 0);
}

TEST(Suppression, OnlyKeptBoxesSuppress) {
  // Neighbours in the chain overlap by 3/5, and its ends by 1/3.
  const std::vector<Candidate> chain = {
      {0, 0.7F, {2, 0, 6, 1}}, {0, 0.8F, {1, 0, 5, 1}}, {0, 0.9F, {0, 0, 4, 1}}};
  EXPECT_EQ(scores_of(suppress_overlaps(chain, 0.3F)), (Floats{0.9F}));
  EXPECT_EQ(scores_of(suppress_overlaps(chain, 0.45F)), (Floats{0.9F, 0.7F}));
  EXPECT_EQ(scores_of(suppress_overlaps(chain, 0.6F)), (Floats{0.9F, 0.8F, 0.7F}));
}

TEST(Suppression, AgreesWithComparingEveryPair) {
  std::vector<Candidate> candidates = crowd(3, 2000, 300);
  std::ranges::stable_sort(candidates, std::ranges::greater(), &Candidate::score);
  for (const float max_iou : {0.0F, 0.05F, 0.3F, 0.7F, 1.0F}) {
    std::vector<Box> kept;
    for (const Candidate& candidate : candidates) {
      const auto overlaps = [&](const Box& box) {
        return intersection_over_union(candidate.box, box) > max_iou;
      };
      if (std::ranges::none_of(kept, overlaps)) kept.push_back(candidate.box);
    }
    expect_boxes(suppress_overlaps(candidates, max_iou), kept);
  }
}

TEST(BoxIndex, LooksOnlyNearby) {
  std::vector<Candidate> tiles;
  for (int i = 0; i < 100 * 100; ++i) {
    const float x = 10 * (i % 100);
    const float y = 10 * std::floor(i / 100.0F);
    tiles.push_back({0, 1, {x, y, x + 10, y + 10}});
  }
  const BoxIndex index(tiles);
  int asked = 0;
  EXPECT_FALSE(index.any_near(index.area_of_overlaps(tiles[5050].box, 0), [&](int) { return ++asked < 0; }));
  EXPECT_GE(asked, 4);
  EXPECT_LT(asked, 50);
}

// The boxes are those of cv2.groupRectangles in OpenCV 4.14.
TEST(GroupRectangles, AgreesWithOpenCv) {
  const std::vector<Candidate> candidates = crowd(7, 60, 14);
  // clang-format off
  expect_boxes(group_rectangles(candidates, 1, 0.1F),
               {{333, 80, 479, 164}, {250, 217, 279, 401}, {113, 189, 191, 364}, {27, 128, 193, 294},
                {56, 304, 168, 456}, {386, 294, 572, 334}, {148, 259, 299, 423}, {399, 289, 550, 431},
                {278, 221, 335, 267}, {120, 214, 244, 350}});
  expect_boxes(group_rectangles(candidates, 2, 0.2F),
               {{333, 80, 479, 164}, {250, 217, 279, 401}, {112, 189, 188, 362}, {27, 128, 193, 294},
                {56, 304, 168, 456}, {281, 223, 339, 270}, {148, 259, 299, 423}, {399, 289, 550, 431},
                {120, 214, 244, 350}});
  expect_boxes(group_rectangles(candidates, 1, 0.5F),
               {{333, 80, 479, 164}, {124, 214, 233, 374}, {27, 128, 193, 294}, {56, 304, 168, 456},
                {281, 223, 339, 270}, {399, 289, 550, 431}, {308, 266, 352, 310}});
  // clang-format on
}

// The clusters are those of DBSCAN in scikit-learn 1.9, on 1 - IoU. For a least score, the scores are its
// sample weights. The boxes are NumPy's weighted means.
TEST(Dbscan, AgreesWithScikitLearn) {
  const std::vector<Candidate> candidates = crowd(7, 60, 14);
  const auto letters = [&](float eps, int min_boxes, float min_score) {
    std::string text(candidates.size(), '.');
    char letter = 'a';
    for (const std::vector<int>& members : dense_clusters(candidates, eps, min_boxes, min_score)) {
      for (const int i : members) text[i] = letter;
      ++letter;
    }
    return text;
  };
  EXPECT_EQ(letters(0.3F, 3, 0), "abcd.kefcd..ffbfgbcchi..ekg.ccjiaijegek.jcdafcgh.e.jcgjj..hf");
  EXPECT_EQ(letters(0.3F, 1, 2), "..ab...cab..cc.cd.aa......d.aae...e.d...eab.cad....eadee...c");
  EXPECT_EQ(letters(0.7F, 1, 3), ".ab..a.cb...ccacbabb.....ababbb...b.bba.bb..cbb....bbbbb...c");
  EXPECT_EQ(letters(1, 60, 0), std::string(60, 'a'));

  // Their scores add up to 3.52, 11.89 and 3.81.
  const std::vector<Box> means = {{248.91F, 218.5F, 278.219F, 402.058F},
                                  {123.079F, 213.894F, 235.193F, 374.701F},
                                  {56.575F, 303.388F, 168.491F, 455.534F}};
  ClassSettings settings = {.eps = 0.7F, .min_boxes = 1, .dbscan_min_score = 3};
  expect_boxes(cluster(candidates, Clustering::kDbscan, settings), means, 1e-3F);
  settings.post_cluster_threshold = 3.8125F;
  expect_boxes(cluster(candidates, Clustering::kDbscan, settings), {means[1], means[2]}, 1e-3F);
  settings.top_k = 1;
  expect_boxes(cluster(candidates, Clustering::kDbscan, settings), {means[1]}, 1e-3F);
  EXPECT_EQ(cluster(candidates, Clustering::kDbscan, settings).at(0).score, 1);
}

TEST(Clustering, EachModeHasItsOwnThresholdAndLimit) {
  // A pair, and two that are alone.
  const std::vector<Candidate> candidates = {{0, 0.25F, {0, 0, 10, 10}},
                                             {0, 0.5F, {1, 0, 11, 10}},
                                             {0, 0.75F, {50, 0, 60, 10}},
                                             {0, 0.875F, {90, 0, 99, 10}}};
  const auto scores = [&](Clustering mode, const ClassSettings& settings) {
    return scores_of(cluster(candidates, mode, settings));
  };
  EXPECT_EQ(scores(Clustering::kNms, {}), (Floats{0.875F, 0.75F, 0.5F}));
  EXPECT_EQ(scores(Clustering::kNms, {.post_cluster_threshold = 0.75F}), (Floats{0.875F}));
  EXPECT_EQ(scores(Clustering::kNms, {.top_k = 0}), Floats());
  EXPECT_EQ(scores(Clustering::kDbscan, {.post_cluster_threshold = 0.75F}), (Floats{0.75F, 0.875F}));
  EXPECT_EQ(scores(Clustering::kDbscan, {.eps = 0.5F, .min_boxes = 2}), (Floats{0.75F}));
  EXPECT_EQ(scores(Clustering::kHybrid, {.eps = 0.5F, .min_boxes = 2}), (Floats{0.5F}));
  EXPECT_EQ(scores(Clustering::kNone, {.post_cluster_threshold = 1, .top_k = 3}),
            (Floats{0.875F, 0.75F, 0.5F}));
  EXPECT_EQ(scores(Clustering::kGroupRectangles, {.top_k = 0, .eps = 0.2F, .group_threshold = 1}),
            (Floats{0.5F}));
  EXPECT_EQ(scores(Clustering::kGroupRectangles, {}), scores_of(candidates));
}

TEST(Clustering, SurvivesExtremeBoxes) {
  std::vector<Candidate> candidates(40, {0, 0.5F, {5, 5, 5, 5}});
  candidates.resize(80, {0, 0.5F, {-3e38F, -3e38F, 3e38F, 3e38F}});
  const ClassSettings settings = {.eps = 0.5F, .group_threshold = 50, .min_boxes = 90};
  EXPECT_EQ(cluster(candidates, Clustering::kNms, settings).size(), 80);
  EXPECT_TRUE(cluster(candidates, Clustering::kDbscan, settings).empty());
  EXPECT_TRUE(cluster(candidates, Clustering::kGroupRectangles, settings).empty());
  EXPECT_TRUE(cluster({}, Clustering::kHybrid, settings).empty());
}

}  // namespace
}  // namespace kiln
