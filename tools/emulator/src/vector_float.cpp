// VALU float arithmetic and conversions. f16 is computed in f32 and then rounded. Transcendentals
// are libm's, where the hardware's are good to about one ulp.
#include "vector_op.h"

namespace emulator {
namespace {

template <class F>
F fraction(F value) {
  const F below_one = from_bits<F>(to_bits(F(1)) - 1);
  return minimum<F>(value - floorf(value), below_one);
}

f32 mantissa(f32 value) {
  int unused = 0;
  return std::frexp(value, &unused);
}

i32 exponent(f64 value) { return std::isfinite(value) && value != 0 ? std::ilogb(value) + 1 : 0; }

i16 normalised(f64 value) { return saturate<i16>(std::rint(std::clamp(value, -1.0, 1.0) * 32767)); }

template <class F>
void add_arithmetic(const VectorOps& op, const std::string& type) {
  using Exponent = std::make_signed_t<Bits<F>>;
  op("v_add_" + type, [](F a, F b) -> F { return a + b; });
  op("v_sub_" + type, [](F a, F b) -> F { return a - b; });
  op("v_subrev_" + type, [](F a, F b) -> F { return b - a; });
  op("v_mul_" + type, [](F a, F b) -> F { return a * b; });
  op("v_fma_" + type, [](F a, F b, F c) -> F { return fmaf(a, b, c); });
  op("v_fmac_" + type, [](F a, F b, F c) -> F { return fmaf(a, b, c); }, Implicit::kDestination);
  op("v_floor_" + type, [](F a) -> F { return floorf(a); });
  op("v_ceil_" + type, [](F a) -> F { return ceilf(a); });
  op("v_trunc_" + type, [](F a) -> F { return truncf(a); });
  op("v_rndne_" + type, [](F a) -> F { return rintf(a); });
  op("v_fract_" + type, [](F a) { return fraction(a); });
  op("v_ldexp_" + type, [](F a, Exponent b) -> F { return ldexpf(a, b); });
  op("v_frexp_mant_" + type, [](F a) -> F { return mantissa(a); });
  // The last step of the compiler's division sequence does the whole division, correctly rounded
  // like the sequence, so the steps before it need not scale anything.
  op("v_div_fixup_" + type, [](F, F divisor, F dividend) -> F { return dividend / divisor; });
}

template <class F>
void add_extrema(const VectorOps& op, const std::string& type) {
  op("v_min_" + type, [](F a, F b) { return smaller(a, b); });
  op("v_max_" + type, [](F a, F b) { return larger(a, b); });
  op("v_min3_" + type, [](F a, F b, F c) { return smaller(smaller(a, b), c); });
  op("v_max3_" + type, [](F a, F b, F c) { return larger(larger(a, b), c); });
  op("v_med3_" + type, [](F a, F b, F c) { return median(a, b, c); });
  op("v_minmax_" + type, [](F a, F b, F c) { return larger(smaller(a, b), c); });
  op("v_maxmin_" + type, [](F a, F b, F c) { return smaller(larger(a, b), c); });
  op("v_minimum_" + type, [](F a, F b) { return minimum(a, b); });
  op("v_maximum_" + type, [](F a, F b) { return maximum(a, b); });
  op("v_minimum3_" + type, [](F a, F b, F c) { return minimum(minimum(a, b), c); });
  op("v_maximum3_" + type, [](F a, F b, F c) { return maximum(maximum(a, b), c); });
}

// gfx12's v_s_* are the same functions from and to scalar registers.
Decoder with_scalar_result(const Decoder& vector_decoder) {
  return [=](Instruction& instruction, Syntax& syntax) {
    auto& vector = instruction.parts[0] = std::make_unique<Instruction>();
    instruction.append(std::exchange(syntax.operands.at(0), Operand::vgpr(kStagingVgpr)));
    vector_decoder(*vector, syntax);
    instruction.execute = [](Wave& wave, const Instruction& self) {
      const u32 exec = std::exchange(wave.exec(), 1);
      wave.vgpr[kStagingVgpr][0] = 0;
      self.parts[0]->execute(wave, *self.parts[0]);
      wave.exec() = exec;
      write_scalar(wave, self.operands[0], wave.vgpr[kStagingVgpr][0]);
    };
  };
}

template <class F>
void add_transcendentals(InstructionSet& set, const std::string& type) {
  const VectorOps op(set);
  op("v_exp_" + type, [](F a) -> F { return flush(exp2f(a)); });
  op("v_log_" + type, [](F a) -> F { return log2f(flush(a)); });
  op("v_rcp_" + type, [](F a) -> F { return flush(1 / flush(a)); });
  op("v_rsq_" + type, [](F a) -> F { return 1 / std::sqrt(f64{flush(a)}); });
  op("v_sqrt_" + type, [](F a) -> F { return sqrtf(flush(a)); });
  for (const std::string function : {"exp_", "log_", "rcp_", "rsq_", "sqrt_"}) {
    set.add("v_s_" + function + type, with_scalar_result(set.at("v_" + function + type)));
  }
}

void add_conversions(const VectorOps& op) {
  op("v_cvt_f32_i32", [](i32 a) { return f32(a); });
  op("v_cvt_f32_u32", [](u32 a) { return f32(a); });
  op("v_cvt_f32_f16", [](f16 a) { return f32(a); });
  op("v_cvt_f32_ubyte0", [](u32 a) { return f32(a & 0xff); });
  op("v_cvt_f32_ubyte1", [](u32 a) { return f32(a >> 8 & 0xff); });
  op("v_cvt_f32_ubyte2", [](u32 a) { return f32(a >> 16 & 0xff); });
  op("v_cvt_f32_ubyte3", [](u32 a) { return f32(a >> 24); });
  op("v_cvt_f16_f32", [](f32 a) { return f16(a); });
  op("v_cvt_f16_i16", [](i16 a) { return f16(a); });
  op("v_cvt_f16_u16", [](u16 a) { return f16(a); });
  op("v_cvt_i32_f32", [](f32 a) { return saturate<i32>(a); });
  op("v_cvt_u32_f32", [](f32 a) { return saturate<u32>(a); });
  op("v_cvt_i16_f16", [](f16 a) { return saturate<i16>(a); });
  op("v_cvt_u16_f16", [](f16 a) { return saturate<u16>(a); });
  op("v_cvt_floor_i32_f32", [](f32 a) { return saturate<i32>(floorf(a)); });
  op("v_cvt_nearest_i32_f32", [](f32 a) { return saturate<i32>(floorf(a + 0.5f)); });
  op("v_cvt_pk_rtz_f16_f32", [](f32 a, f32 b) { return pack_toward_zero(a, b); });
  op("v_cvt_pk_norm_i16_f32", [](f32 a, f32 b) { return pack(normalised(a), normalised(b)); });
  op("v_cvt_pk_u8_f32", [](f32 a, u32 byte, u32 word) {
    const u32 shift = byte % 4 * 8;
    return (word & ~(0xffu << shift)) | u32{saturate<u8>(rintf(a))} << shift;
  });
  op("v_pack_b32_f16", [](f16 a, f16 b) { return pack(a.bits, b.bits); });
  op("v_frexp_exp_i32_f32", [](f32 a) { return exponent(a); });
  op("v_frexp_exp_i16_f16", [](f16 a) -> i16 { return exponent(a); });
  // The device library's logarithms and powers take an f32's exponent through f64.
  op("v_cvt_f64_f32", [](f32 a) { return f64{a}; });
  op("v_frexp_exp_i32_f64", [](f64 a) { return exponent(a); });
}

}  // namespace

void add_vector_float(InstructionSet& set) {
  const VectorOps op(set);
  add_arithmetic<f32>(op, "f32");
  add_arithmetic<f16>(op, "f16");
  add_extrema<f32>(op, "f32");
  add_extrema<f16>(op, "f16");
  add_transcendentals<f32>(set, "f32");
  add_transcendentals<f16>(set, "f16");
  add_conversions(op);
  op("v_div_scale_f32", [](f32 a, f32, f32) { return Flagged<f32>{a, false}; });
  set.alias("v_div_fmas_f32", "v_fma_f32");
  set.alias("v_rcp_iflag_f32", "v_rcp_f32");
  // The listing shows the literal in its place among the sources.
  set.alias("v_fmaak_f32", "v_fma_f32");
  set.alias("v_fmamk_f32", "v_fma_f32");
  set.alias("v_fmaak_f16", "v_fma_f16");
  set.alias("v_fmamk_f16", "v_fma_f16");
}

}  // namespace emulator
