// The files of the folder `assets`, which cmake/embed_page.cmake puts into the program.
#pragma once

namespace headrace::web {

extern const char* const page_markup;  // The body.
extern const char* const page_style;
extern const char* const page_script;

}  // namespace headrace::web
