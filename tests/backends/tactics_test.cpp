#include "backends/cases.h"
#include "engine/device.h"
#include "engine/planner.h"
#include "graph/evaluate.h"
#include "passes/passes.h"

namespace kiln::test {
namespace {

class Tactics : public ::testing::TestWithParam<Case> {
 protected:
  static void check(const Device& device, bool fp16) {
    GraphWriter writer;
    GetParam().write(writer);
    EXPECT_FALSE(expect_tactics_match_reference(*create_backend(device), writer, fp16).empty());
  }

  static void check_on_gpu(bool fp16) {
    if (const std::string reason = obstacle([] { find_build_device("cuda"); }); !reason.empty())
      GTEST_SKIP() << reason;
    check(find_build_device("cuda"), fp16);
  }
};

TEST_P(Tactics, Cpu) { check({}, false); }
TEST_P(Tactics, CudaFp32) { check_on_gpu(false); }
TEST_P(Tactics, CudaFp16) { check_on_gpu(true); }

// Too slow for every change. It needs no GPU, and leaves the kernels of CudaFp16 in the cache folder.
TEST_P(Tactics, DISABLED_CompileForHopper) {
  GraphWriter writer;
  GetParam().write(writer);
  EXPECT_FALSE(
      expect_tactics_match_reference(*create_backend(find_build_device("sm_90")), writer, true, false)
          .empty());
}

INSTANTIATE_TEST_SUITE_P(All, Tactics, ::testing::ValuesIn(tactic_cases()),
                         [](const auto& info) { return info.param.name; });

/// For each tactic, a plan of one step that has it. One with INT8 operands goes under "NAME/int8".
std::map<std::string, Plan> one_step_plans(const Backend& backend) {
  std::map<std::string, Plan> plans;
  for (const Case& test_case : tactic_cases()) {
    GraphWriter writer;
    test_case.write(writer);
    infer_shapes(writer.graph(), writer.input_shapes());
    assign_fp16(writer.graph());
    const BatchedGraph lowered =
        lower_for_batches(writer.graph(), writer.input_shapes(), backend.stores_fp16());
    std::vector<Step> steps = make_plan(lowered, backend, {}, {}, Chaining::kForbidden).steps;
    for (const OpenChoice& chain : list_chains(lowered, backend)) steps.push_back(chain.step);
    for (const Step& step : steps) {
      for (const Offer& offer : backend.offers(step)) {
        const std::string key = offer.tactic + (step.is_quantized() ? "/int8" : "");
        if (plans.contains(key)) continue;
        Plan plan = make_plan(lowered, backend, {{step.name, offer.tactic}});
        std::erase_if(plan.steps, [&](const Step& other) {
          return other.name != step.name || other.tactic != offer.tactic;
        });
        if (!plan.steps.empty()) plans.emplace(key, std::move(plan));
      }
    }
  }
  return plans;
}

TEST(TacticTable, EveryRowHasACase) {
  for (const char* device : {"cpu", "sm_80", "sm_90"}) {
    const std::unique_ptr<Backend> backend = create_backend(find_build_device(device));
    const std::map<std::string, Plan> plans = one_step_plans(*backend);
    for (const std::string& tactic : backend->tactic_names())
      EXPECT_TRUE(plans.contains(tactic) || plans.contains(tactic + "/int8")) << tactic;
  }
}

class GpuKernels : public ::testing::TestWithParam<std::string> {};

TEST_P(GpuKernels, CompileWithoutAGpu) {
  if (const std::string reason = obstacle(cuda::compiler_version); !reason.empty()) GTEST_SKIP() << reason;
  const std::unique_ptr<Backend> backend = create_backend(find_build_device(GetParam()));
  Plan all;
  for (const auto& [tactic, plan] : one_step_plans(*backend)) {
    // cuda/mma_test.cpp spreads those tiles over the cards.
    if (!is_mma_conv(plan.steps[0].tactic)) all.steps.push_back(plan.steps[0]);
  }
  EXPECT_EQ(backend->compile(all, {}).size(), all.steps.size());
}

INSTANTIATE_TEST_SUITE_P(All, GpuKernels, ::testing::Values("sm_75", "sm_87", "sm_90", "sm_120"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace kiln::test
