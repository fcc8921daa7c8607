#include "importers/caffe/import.h"

#include "base/log.h"
#include "importers/caffe/network.h"

namespace kiln::caffe {

bool recognises(std::string_view bytes) {
  // The last are a solver's, so that reading one can say what it is.
  constexpr std::string_view kFirstFields[] = {
      "name",       "input", "input_dim", "input_shape", "layer",     "layers", "force_backward",
      "debug_info", "state", "net",       "train_net",   "test_iter", "base_lr"};
  const std::string_view first = first_field_name(bytes);
  const bool is_nvcaffe_default =
      first.starts_with("default_forward_") || first.starts_with("default_backward_");
  return is_nvcaffe_default || std::ranges::find(kFirstFields, first) != std::end(kFirstFields);
}

ImportedModel read_model(const ModelSource& source) {
  const std::string path = source.path.string();
  Field net = with_subject(path, [&] { return parse_prototxt(source.bytes); });
  const Deployment deployment = with_subject(path, [&] { return deploy(net); });
  if (source.weights_path.empty() && source.missing_weights == MissingWeights::kRandom) {
    // Zeros cost nothing, so they find a fault or an absurd size before any random number is drawn.
    const ModelSource trial = {.path = source.path, .missing_weights = MissingWeights::kZeros};
    Weights zeros(trial);
    with_subject(path, [&] { build_graph(deployment, source.options, zeros); });
  }
  Weights weights(source);
  Graph graph = with_subject(path, [&] { return build_graph(deployment, source.options, weights); });
  if (weights.are_made_up() && source.missing_weights == MissingWeights::kRefuse) {
    fail("{}: a Caffe prototxt needs its caffemodel as well; only `kiln build --random-weights` does without",
         path);
  }
  for (const std::string& note : deployment.notes) log_note("{}: {}", path, note);
  return {.graph = std::move(graph),
          .weights_hash = weights.hash(),
          .has_random_weights = weights.are_made_up() && source.missing_weights == MissingWeights::kRandom};
}

}  // namespace kiln::caffe
