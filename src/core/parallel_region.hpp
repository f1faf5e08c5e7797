// Keeping the host program's threads for many parallel loops in a row.
#pragma once

#include <functional>

namespace lamina {

// Calls body, perhaps on another thread. If the host lends its threads, it is asked for them once,
// and they wait between body's parallel loops as those of Lamina's own pool do.
void in_one_region(int workers, const std::function<void()>& body);

}  // namespace lamina
