kassay_layer(kassay_report kassay_compare)
target_link_libraries(kassay_report PRIVATE pugixml::pugixml)

# The page's style and script, as string literals.
foreach(kind css js)
  file(READ views/page.${kind} text)
  file(CONFIGURE OUTPUT embedded/page_${kind}.inc CONTENT "R\"page(@text@)page\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS views/page.${kind})
endforeach()
target_include_directories(kassay_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
