// With no GPU named, the cases that would launch other code on an H100 also run as that GPU.
#pragma once

#include "tools/runner/following.hpp"

namespace kassay {

// Whether a run of this session is followed by one as the H100.
bool also_tries_hopper(const Session& session);

// The session as the H100, for those of its candidates that may notice.
Session as_hopper(const Session& session, const std::vector<Followed>& followed);

// For each of its candidates, those of the suite's, the sweep's and the `given` cases whose
// launches or PTX differ from the default GPU's.
std::vector<Followed> cases_that_differ(const Session& hopper, const std::vector<Job>& given);

}  // namespace kassay
