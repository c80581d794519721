// Any Parquet file.
#include "prepare/media/sources.h"
#include "samples.h"

void headrace::fuzz(std::string_view input) {
  static const ReadAhead read_ahead;
  media_index::Warnings warnings;
  check_samples(parquet_samples({nullptr, "input"}, std::make_shared<MemoryReader>(input),
                                read_ahead, warnings),
                input);
}
