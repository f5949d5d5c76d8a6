#ifndef SERVER_DAEMON_DAEMON_LOG_H_
#define SERVER_DAEMON_DAEMON_LOG_H_

namespace insitu {

// Sets up the process's log. gRPC reports every failed handshake, and a peer
// that keeps dialling would fill the log, so each such text appears once an
// hour at most. Call it once.
void LogToStandardError();

}  // namespace insitu

#endif  // SERVER_DAEMON_DAEMON_LOG_H_
