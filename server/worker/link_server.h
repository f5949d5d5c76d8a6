#ifndef SERVER_WORKER_LINK_SERVER_H_
#define SERVER_WORKER_LINK_SERVER_H_

#include <functional>

#include "absl/status/status.h"
#include "common/net/link.h"
#include "server/worker/site.h"

namespace insitu {

// It is called on the thread that reads the link, so it must not block.
using OnOpenRelay = std::function<void(const v1::OpenRelay&)>;

// Plays the worker's part on one link, whoever dialled: registers, then runs
// the stages that arrive. Blocks until the link has ended and its stages have
// stopped, and returns why it ended.
absl::Status ServeLink(Site& site, LinkTransport& transport,
                       OnOpenRelay on_open_relay = nullptr);

}  // namespace insitu

#endif  // SERVER_WORKER_LINK_SERVER_H_
