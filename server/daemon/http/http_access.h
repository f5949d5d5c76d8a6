#ifndef SERVER_DAEMON_HTTP_HTTP_ACCESS_H_
#define SERVER_DAEMON_HTTP_HTTP_ACCESS_H_

#include <optional>
#include <string_view>

#include "server/daemon/http/http_server.h"

namespace insitu {

// The answer for a request with these two headers, unless it may go on.
std::optional<HttpAnswer> HttpRefusal(const HttpConfig& config,
                                      std::string_view host,
                                      std::string_view authorization);

}  // namespace insitu

#endif  // SERVER_DAEMON_HTTP_HTTP_ACCESS_H_
