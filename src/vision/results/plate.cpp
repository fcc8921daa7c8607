// A plate reader (LPRNet) gives the likeliest character, or a blank, at each step across the plate.
#include "base/tensor.h"
#include "vision/results/reader.h"

namespace kiln {
namespace {

constexpr int kShortestPlate = 3;
/// What NVIDIA's parser gives to every plate.
constexpr int kPlateClass = 1;

std::vector<std::string> read_alphabet(const ReaderSetup& setup) {
  // NVIDIA's parser looks only in the working folder.
  for (const std::filesystem::path& path : {setup.folder / "dict.txt", std::filesystem::path("dict.txt")}) {
    std::error_code ignored;
    if (std::filesystem::exists(path, ignored)) return single_list(read_label_file(path));
  }
  if (setup.labels.empty()) {
    fail(
        "{} needs its characters, one to a line: in dict.txt beside the config or in the working folder, or "
        "as "
        "the labels",
        setup.settings.parser_name);
  }
  return single_list(setup.labels);
}

class PlateReader : public Reader {
 public:
  explicit PlateReader(const ReaderSetup& setup) {
    const std::vector<TensorInfo>& outputs = setup.network.outputs;
    const auto has_floats = [](const TensorInfo& output) { return is_float(output.type); };
    characters_ = std::ranges::find_if_not(outputs, has_floats) - outputs.begin();
    scores_ = std::ranges::find_if(outputs, has_floats) - outputs.begin();
    if (std::max(characters_, scores_) == outputs.size() ||
        element_count(setup.shapes[characters_]) != element_count(setup.shapes[scores_])) {
      fail("{} needs an integer output with characters and one with as many scores, but this network has {}",
           setup.settings.parser_name, list_outputs(setup));
    }
    alphabet_ = read_alphabet(setup);
  }

  Findings read(const SampleOutputs& outputs, const FrameMapping& /*mapping*/) const override {
    const std::vector<int64_t> characters = to_vector<int64_t>(outputs.tensors[characters_]);
    const std::vector<float> scores = to_vector<float>(outputs.tensors[scores_]);
    const int64_t blank = std::ssize(alphabet_);
    Classification plate = {.class_id = kPlateClass, .score = 1};
    int length = 0;
    for (size_t step = 0; step < std::min(characters.size(), scores.size()); ++step) {
      const int64_t character = characters[step];
      if (character == blank || (step > 0 && character == characters[step - 1])) continue;
      if (character < 0 || character > blank) {
        fail("the plate reader gave character {}, but its dictionary has only {}", character, blank);
      }
      plate.label += alphabet_[character];
      plate.score *= scores[step];
      ++length;
    }
    if (length < kShortestPlate) return {};
    return {.attributes = {plate}};
  }

 private:
  size_t characters_;
  size_t scores_;
  std::vector<std::string> alphabet_;
};

}  // namespace

std::unique_ptr<Reader> create_plate_reader(const ReaderSetup& setup) {
  return std::make_unique<PlateReader>(setup);
}

}  // namespace kiln
