#include "cuda/launch.h"

namespace rdna35 {

template Status launch_on_gpu<DType::kBFloat16>(const Launch&, const Execution&);

}  // namespace rdna35
