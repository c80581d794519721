// Chooses a picture's size, crop and flip. It is all in integers, since it is part of the batch
// order.
#pragma once

#include "media/contract.h"

namespace headrace::media {

// Which of the rule's sizes is nearest in shape. 0 if it has none.
uint32_t aspect_of(const PictureRule& rule, Size source);

Size result_size(const PictureRule& rule, Size source, uint32_t aspect);

// `source` must not be empty.
View choose_view(const PictureRule& rule, Size source, Size result, uint64_t key);

}  // namespace headrace::media
