# Writes the status page's files in FOLDER to OUTPUT, as the strings of src/frontend/web/assets.h.

set(source "#include \"frontend/web/assets.h\"\n")

function(embed name)
  string(APPEND source "const char* const headrace::web::${name} =")
  foreach(file IN LISTS ARGN)
    file(READ "${FOLDER}/${file}" text)
    string(APPEND source " R\"asset(${text})asset\"")
  endforeach()
  set(source "${source};\n" PARENT_SCOPE)
endfunction()

embed(page_markup page.html)
embed(page_style page.css)
# One script, of which each part uses only those before it.
embed(page_script signing.js elements.js plots.js sections.js session.js)
file(WRITE "${OUTPUT}" "${source}")
