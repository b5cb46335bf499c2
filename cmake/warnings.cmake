# Turns on the project's warnings for one of its targets.
function(axnorm_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow)
  if(AXNORM_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()
