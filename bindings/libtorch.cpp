// Registers the operators when a program without Python loads this library.
#include "library.h"

[[maybe_unused]] static const bool registered = (rdna35::bindings::register_library({}), true);
