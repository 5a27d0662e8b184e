find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_library(kassay_reference INTERFACE)
target_link_libraries(kassay_reference INTERFACE Eigen3::Eigen OpenMP::OpenMP_CXX)
kassay_folder(kassay_reference)
