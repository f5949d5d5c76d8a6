#ifndef SERVER_DATA_TEXT_STREAM_H_
#define SERVER_DATA_TEXT_STREAM_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/data/file_bytes.h"

namespace insitu {

// A file's text, decompressed if it is gzip and converted to UTF-8, without its
// byte-order mark. Text that is said to be UTF-8 already is not checked.
class TextStream {
 public:
  // A byte-order mark overrides `encoding`, an iconv name. Empty means UTF-8.
  static absl::StatusOr<std::unique_ptr<TextStream>> Open(
      const FileOpener& opener, const std::string& encoding);

  virtual ~TextStream() = default;

  // Appends the next few hundred kilobytes, or returns false at the end.
  virtual absl::StatusOr<bool> AppendTo(std::string& text) = 0;
};

}  // namespace insitu

#endif  // SERVER_DATA_TEXT_STREAM_H_
