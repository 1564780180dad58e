// For `make test`: a narrow and a ragged width, those with 8 bits, and the widest. Heads of other
// sizes are padded to these.
#define RDNA35_WIDTHS(X, ...) \
  X(32, __VA_ARGS__) X(64, __VA_ARGS__) X(80, __VA_ARGS__) X(128, __VA_ARGS__) X(256, __VA_ARGS__)
