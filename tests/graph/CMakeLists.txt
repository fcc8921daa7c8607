kiln_add_test(graph SOURCES graph_test.cpp operators_test.cpp USES kiln_graph)
