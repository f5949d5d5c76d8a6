// What the views of a plan and of a profile have in common.
#ifndef SERVER_COORDINATOR_PROFILE_WORDING_H_
#define SERVER_COORDINATOR_PROFILE_WORDING_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace insitu {

// One line of valid UTF-8, with controls and broken bytes as \xNN. Text of over
// `most_bytes` loses its middle.
std::string LegibleText(std::string_view text, size_t most_bytes);

// "study.py:14", from a line with its folders.
std::string ShortLine(std::string_view line);

// "0.042 ms", "1.25 s". A coarse time is a lower bound: "<1 ms", "4+ ms".
std::string TimeText(int64_t nanoseconds, bool is_coarse = false);

// The name of a stage's or a line's place.
std::string PlaceText(std::string_view place);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_PROFILE_WORDING_H_
