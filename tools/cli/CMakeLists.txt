# The commands, which both the program and the library run.
kassay_layer(kassay_cli kassay_runner)
target_link_libraries(kassay_cli PRIVATE CLI11::CLI11)
