# Every kernel through the whole suite, on a GPU if there is one. The two half types share their
# code but for conversions and tensor-core forms, so f16 takes only the ops that have each of those.
# `tools/test --trials` checks it for all.
add_test(NAME kernels_pass_the_suite COMMAND kassay check --dtype f32,bf16)
add_test(NAME kernels_pass_in_f16
         COMMAND kassay check add cast attention col_dot copy_cols delta_rule_chunked depthwise_conv1d
                 layer_norm matmul_int4 quantize rope softmax --dtype f16
                 # On Hopper, matmul_int4 takes two launches for the first, and sums the second in
                 # two segments with tiles of 192 tokens.
                 --workload "m=193 n=16904 k=384" --workload "m=21168 n=72 k=296")
# Paths that only a case of many millions of elements takes. Little shared memory makes them sooner.
add_test(NAME long_rows_in_blocks_pass
         COMMAND kassay check cross_entropy --dtype bf16 --emulate l40s --workload "rows=64 cols=56003 probs")
add_test(NAME pieces_through_the_cache_pass
         COMMAND kassay check normalize_rows --dtype f32 --workload "rows=66 cols=70001")

# With equal steps and a slight decay, every row of a chunk's rounded inverse may err alike.
foreach(gpu a100 h100)
  add_test(NAME equal_steps_pass_on_${gpu}
           COMMAND kassay replay ${CMAKE_CURRENT_SOURCE_DIR}/equal_steps.safetensors --emulate ${gpu})
endforeach()

# A decay of e^-705 leaves a state whose square underflows, and the budget must stay finite.
add_test(NAME strong_decays_pass
         COMMAND kassay replay ${CMAKE_CURRENT_SOURCE_DIR}/strong_decays.safetensors --device emulator)

# The stand-in comes first, so that the kernels find it by its soname.
kassay_test(cuda_interface_test COMPUTES SOURCES interface_test.cpp copies_test.cpp linalg_test.cpp
            LIBRARIES kassay_cudart kassay_kernels)
target_include_directories(cuda_interface_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

add_executable(cuda_released_abi_test released_abi_test.c)
target_link_libraries(cuda_released_abi_test PRIVATE kassay_abi)
add_test(NAME cuda_released_abi_test COMMAND cuda_released_abi_test)

# Calls that span several audio ops, some of them held against the references.
kassay_test(cuda_audio_test COMPUTES SOURCES audio_test.cpp vocoder_test.cpp
            LIBRARIES kassay_cudart kassay_kernels kassay_reference)
target_include_directories(cuda_audio_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

# An example is built for a GPU, and its test puts the stand-in runtime before the real one.
function(kassay_example name test)
  add_executable(example_${name} ${PROJECT_SOURCE_DIR}/examples/${name}/${name}.cpp)
  target_link_libraries(example_${name} PRIVATE kassay_kernels CUDA::cudart)
  add_dependencies(example_${name} kassay_cudart)
  add_test(NAME ${test} COMMAND example_${name})
  set_tests_properties(${test} PROPERTIES ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:kassay_cudart>)
endfunction()
kassay_example(decode graph_replays_equal_direct_calls)
kassay_example(vocoder vocoder_learns_its_filter)

add_executable(cuda_hopper_layouts hopper_layouts.cpp)
target_include_directories(cuda_hopper_layouts PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(cuda_hopper_layouts PRIVATE kassay_kernels CUDA::cudart)
add_test(NAME hopper_takes_mixed_layouts COMMAND kassay run --emulate h100 -- $<TARGET_FILE:cuda_hopper_layouts>)

# It fetches a model of 270 MB from the hub. Five steps cross the edge of a page.
add_executable(example_llama ${PROJECT_SOURCE_DIR}/examples/llama/llama.cpp)
target_link_libraries(example_llama PRIVATE kassay_kernels CUDA::cudart)
add_dependencies(example_llama kassay_cudart)
if(KASSAY_PYTHON)
  set(generate ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/examples/llama/generate.py
      $<TARGET_FILE:example_llama> "Once upon" --emulator $<TARGET_FILE:kassay_cudart>)
  add_test(NAME llama_gives_pytorchs_tokens COMMAND ${generate} --tokens 4)
  add_test(NAME llama_agrees_in_bf16 COMMAND ${generate} --tokens 1 --dtype bf16)
endif()
