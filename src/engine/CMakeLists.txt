kiln_add_module(engine
  SOURCES
    arena.cpp batch.cpp context.cpp counted_outputs.cpp device.cpp engine.cpp engine_file.cpp engine_state.cpp
    planned_network.cpp planner.cpp runner.cpp timing_cache.cpp tuning.cpp views.cpp
  USES kiln_passes kiln_cpu kiln_cuda)
