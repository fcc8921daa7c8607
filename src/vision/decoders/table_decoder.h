// Most detectors give a table with a box in each row. A family only has to say where the columns are.
#pragma once

#include "vision/decoders/box_reader.h"
#include "vision/decoders/masks.h"
#include "vision/decoders/network_view.h"

namespace kiln {

enum class ScoreForm {
  kProbabilities,
  /// Each is the logistic function's argument.
  kLogits,
  /// The arguments of a softmax, whose last class means that there is no object.
  kSoftmaxLogits,
};

struct TableLayout {
  /// For people.
  std::string name;
  int64_t rows = 0;
  RowField box;
  BoxFormat format;
  /// One for each class, of which the best counts; or, with `class_id`, just one.
  RowField scores;
  ScoreForm score_form = ScoreForm::kProbabilities;
  std::optional<RowField> class_id;
  /// It multiplies the scores.
  std::optional<RowField> objectness;
  /// The output that says how many rows are in use.
  std::optional<size_t> count;
  /// With `class_id`: how many there are, if that is known.
  std::optional<int> class_count;
  /// Lower classes are the background.
  int first_class = 0;
  bool is_end_to_end = false;
  /// Another network has outputs of this shape, so numbers that this one cannot give are an error.
  bool is_assumed = false;
  /// Null if there are none.
  std::shared_ptr<const MaskSource> masks;
};

std::unique_ptr<BoxDecoder> make_table_decoder(TableLayout layout, const NetworkView& network);

/// A table that starts with a box, a score and a class.
TableLayout box_score_class_layout(std::string name, const Table& table, const BoxFormat& format);

/// Boxes, scores and classes in an output each, and perhaps a count, in any order. Nothing for other outputs.
std::optional<TableLayout> separate_outputs_layout(std::string name, const NetworkView& network,
                                                   const BoxFormat& format);

}  // namespace kiln
