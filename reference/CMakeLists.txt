find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(OpenMP REQUIRED COMPONENTS CXX)
# FFTW is GPL. Whatever holds the references links it, and the kernel library never does.
pkg_check_modules(fftw REQUIRED IMPORTED_TARGET GLOBAL fftw3 fftw3f)

add_library(kassay_reference INTERFACE)
target_link_libraries(kassay_reference INTERFACE Eigen3::Eigen OpenMP::OpenMP_CXX PkgConfig::fftw)
kassay_folder(kassay_reference)
