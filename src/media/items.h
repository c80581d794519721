// From an item of a laid-out sample to the work of decoding it.
#pragma once

#include "media/elements.h"

namespace headrace::media {

// Only a video needs a timeline. For a part that could not be probed, it has the result's shape.
Job job_of(const Contract& contract, const Element& item, const Part& part,
           const Timeline& timeline);

// One with the shape that a kind's results have, if they all have one; or that of its first bucket.
Job usual_job(const Contract& contract, Kind kind);

bool has_same_shape(const Job& one, const Job& other);

// Why the item cannot be decoded, if the index and the contract show it.
std::string problem_of(const Contract& contract, const Part& part);

// About the nanoseconds that decoding it takes, from the index alone, and the same for every key.
// `balance` goes by it, so it is part of the batch order.
uint64_t cost_of(const Contract& contract, const Element& item, const Part& part);

}  // namespace headrace::media
