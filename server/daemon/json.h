#ifndef SERVER_DAEMON_JSON_H_
#define SERVER_DAEMON_JSON_H_

#include <string>

#include "nlohmann/json.hpp"

namespace insitu {

using Json = nlohmann::ordered_json;

// One line of ASCII. Bytes that are not UTF-8 become U+FFFD.
inline std::string JsonText(const Json& value) {
  return value.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true,
                    Json::error_handler_t::replace);
}

}  // namespace insitu

#endif  // SERVER_DAEMON_JSON_H_
