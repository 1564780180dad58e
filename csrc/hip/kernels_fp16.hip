#include "hip/launch.h"

namespace rdna35 {

template Status launch_on_gpu<DType::kFloat16>(const Launch&, const Execution&);

}  // namespace rdna35
