configure_file(train.toml ${PROJECT_BINARY_DIR}/upstream/train.toml COPYONLY)
kassay_upstream_test(upstream_train_test SOURCES train_test.cpp LIBRARIES kassay_test_command)
