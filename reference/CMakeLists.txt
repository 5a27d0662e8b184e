# FFTW is GPL. Whatever holds the references links it, and the kernel library never does.
add_library(kassay_reference INTERFACE)
target_link_libraries(kassay_reference INTERFACE Eigen3::Eigen OpenMP::OpenMP_CXX PkgConfig::fftw)
kassay_folder(kassay_reference)
