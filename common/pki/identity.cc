#include "common/pki/identity.h"
