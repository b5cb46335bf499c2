# Turns on the project's warnings for one of its targets.
function(axnorm_warnings target)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W3 $<$<BOOL:${AXNORM_WERROR}>:/WX>)
  else()
    target_compile_options(${target} PRIVATE
      -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${AXNORM_WERROR}>:-Werror>)
  endif()
endfunction()
