file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kassay_fuzz STATIC ${sources})
kassay_folder(kassay_fuzz)
target_link_libraries(kassay_fuzz PUBLIC kassay_compare)
