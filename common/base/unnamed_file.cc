#include "common/base/unnamed_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

namespace insitu {

FileDescriptor OpenUnnamedFile(const std::filesystem::path& stem) {
  std::string name = stem.native() + "-XXXXXX";
  FileDescriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (file.is_open() && unlink(name.c_str()) != 0) return FileDescriptor();
  return file;
}

}  // namespace insitu
