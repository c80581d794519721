// libjpeg-turbo's headers, each of which needs the one before it.
#pragma once

// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
#include <jpegint.h>
// clang-format on
