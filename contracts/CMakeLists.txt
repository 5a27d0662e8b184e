# The types that contracts are written in.
file(GLOB sources CONFIGURE_DEPENDS types/*.cpp contract/*.cpp)
add_library(kassay_contracts STATIC ${sources})
kassay_folder(kassay_contracts)
kassay_compile_by_folder(kassay_contracts)
# Lets conversions be vectorised. No value changes.
target_compile_options(kassay_contracts PRIVATE -O3 -fno-trapping-math)
target_link_libraries(kassay_contracts PUBLIC Boost::headers fmt::fmt OpenMP::OpenMP_CXX)

# The contracts. Nothing refers to them by name, so they are objects that a linker cannot drop.
file(GLOB_RECURSE contracts CONFIGURE_DEPENDS ops/*.cpp)
add_library(kassay_ops OBJECT ${contracts})
target_link_libraries(kassay_ops PUBLIC kassay_contracts PRIVATE kassay_reference)
kassay_compile_by_folder(kassay_ops)
kassay_precompile(kassay_ops <Eigen/Core>)
