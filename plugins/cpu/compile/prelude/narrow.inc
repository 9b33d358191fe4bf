/* Elements of 8 and 16 bits. They travel as an x8 or an x16, and compute as an i32 or an f32. */
typedef unsigned char x8 VECTOR(LANES);
typedef unsigned short x16 VECTOR(2 * LANES);

INLINE x8 splat_x8(unsigned char x) { return (x8){EACH(SAME)}; }
INLINE x16 splat_x16(unsigned short x) { return (x16){EACH(SAME)}; }
MEMORY(x8, unsigned char, EACH)
MEMORY(x16, unsigned short, EACH)

INLINE i32 wrap_uint8(i32 x) { return x & 255; }
INLINE i32 wrap_int8(i32 x) { return (i32)((u32)x << 24) >> 24; }
INLINE i32 wrap_int16(i32 x) { return (i32)((u32)x << 16) >> 16; }

#if LANES == 16
INLINE i32 x8_to_i32(x8 x) { i32 r; X86_1("pmovzxbd", r, x); return r; }
INLINE i32 x16_to_i32(x16 x) { i32 r; X86_1("pmovzxwd", r, x); return r; }
INLINE x8 i32_to_x8(i32 x) { x8 r; X86_1("pmovdb", r, x); return r; }
INLINE x16 i32_to_x16(i32 x) { x16 r; X86_1("pmovdw", r, x); return r; }
#else
INLINE i32 x16_to_i32(x16 x) { return CONVERT(x, i32); }
INLINE x16 i32_to_x16(i32 x) { return CONVERT(x, x16); }
INLINE i32 x8_to_i32(x8 x) { return x16_to_i32(CONVERT(x, x16)); }
INLINE x8 i32_to_x8(i32 x) { return CONVERT(i32_to_x16(x), x8); }
#endif

/* A bfloat16 is held as the f32 that it equals, since a chain rounds to it after every op. */
INLINE f32 unpack_bfloat16(x16 x) { return (f32)((u32)x16_to_i32(x) << 16); }
INLINE x16 pack_bfloat16(f32 x) { return i32_to_x16((i32)x >> 16); }

INLINE f32 round_to_bfloat16(f32 x) {
  const i32 bits = (i32)x;
  return (f32)(((bits + 0x7fff + (bits >> 16 & 1)) | (x != x)) & ~0xffff);
}

#if LANES > 4
INLINE f32 widen_float16(x16 x) { f32 r; X86_1("cvtph2ps", r, x); return r; }
INLINE x16 narrow_float16(f32 x) { x16 r; X86_1("cvtps2ph $0,", r, x); return r; }
#else
INLINE f32 widen_float16(x16 x) {
  const i32 bits = x16_to_i32(x);
  const i32 size = bits & 0x7fff;
  const i32 normal = ((size << 13) + (112 << 23)) | ((size >= 0x7c00) & 0x7f800000);
  const i32 subnormal = (i32)(i32_to_f32(size) * 0x1p-24f);
  return with_sign_f32((f32)where_i32(size < 0x400, subnormal, normal), (f32)((u32)bits << 16));
}

INLINE x16 narrow_float16(f32 x) {
  const f32 size = abs_f32(x);
  const i32 bits = (i32)size;
  const i32 normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  /* The last place of 0.5 is the least subnormal. */
  const i32 subnormal = (i32)(size + 0.5f) - (i32)splat_f32(0.5f);
  const i32 finite = where_i32(size < 0x1p-14f, subnormal, normal);
  const i32 result = where_i32(size < 0x1p16f, finite, 0x7c00 | ((x != x) & 0x200));
  return i32_to_x16(result | ((i32)x >> 16 & 0x8000));
}
#endif
