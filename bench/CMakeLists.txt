find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kassay_bench STATIC ${sources})
kassay_folder(kassay_bench)
target_link_libraries(kassay_bench PUBLIC kassay_fuzz PRIVATE benchmark::benchmark)
