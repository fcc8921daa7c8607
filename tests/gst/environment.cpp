// Starts GStreamer before the first test of a program, with the elements that the program links.
#include <gtest/gtest.h>

#include "gst/elements.h"

namespace kiln::gst {
namespace {

class Environment : public ::testing::Environment {
  void SetUp() override {
    // Neither the user's registry nor an installed copy of the plugin may take part.
    g_setenv("GST_REGISTRY_1_0", KILN_GST_REGISTRY, TRUE);
    g_setenv("GST_PLUGIN_PATH_1_0", "", TRUE);
    // A misuse of GLib or GStreamer fails the test.
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
    gst_init(nullptr, nullptr);
    ASSERT_TRUE(register_elements(nullptr));
  }
};

[[maybe_unused]] const auto* const kEnvironment = ::testing::AddGlobalTestEnvironment(new Environment);

}  // namespace
}  // namespace kiln::gst
