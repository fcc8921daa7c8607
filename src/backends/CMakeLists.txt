kiln_add_module(backends SOURCES chain_patterns.cpp dense_copy.cpp layout.cpp plan.cpp tactic.cpp USES kiln_graph)

add_subdirectory(cpu)
add_subdirectory(cuda)
