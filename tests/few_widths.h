// For builds that only need to show that the kernels compile, or are free of races.
#undef RDNA35_WIDTHS
#define RDNA35_WIDTHS(X, ...) X(64, __VA_ARGS__)
