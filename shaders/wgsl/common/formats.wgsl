// Conversions between f32 and the 16-bit formats, which are held two to a word.

fn word_shift(format: u32) -> vec4<u32> {
    return vec4(u32(format < FULL));
}

// The bits of each element, from the word that holds it.
fn element_bits(words: vec4<u32>, places: vec4<u32>, format: u32) -> vec4<u32> {
    if format >= FULL {
        return words;
    }
    return (words >> ((places & vec4(1u)) * 16u)) & vec4(0xffffu);
}

fn decode(bits: vec4<u32>, format: u32) -> vec4<f32> {
    if format == F16 {
        return vec4(unpack2x16float(bits.x | (bits.y << 16u)), unpack2x16float(bits.z | (bits.w << 16u)));
    }
    return bitcast<vec4<f32>>(bits << vec4(select(0u, 16u, format == BF16)));
}

// Four 16-bit elements.
fn decode_pairs(words: vec2<u32>, format: u32) -> vec4<f32> {
    if format == F16 {
        return vec4(unpack2x16float(words.x), unpack2x16float(words.y));
    }
    return bitcast<vec4<f32>>((words.xxyy << vec4(16u, 0u, 16u, 0u)) & vec4(0xffff0000u));
}

// Drops `count` bits, rounding to nearest with ties to even.
fn round_off(bits: vec4<u32>, count: vec4<u32>) -> vec4<u32> {
    return (bits + (vec4(1u) << (count - 1u)) - 1u + ((bits >> count) & vec4(1u))) >> count;
}

// `pack2x16float` promises neither rounding to nearest nor infinity on overflow, so round by hand.
fn encode(values: vec4<f32>, format: u32) -> vec4<u32> {
    let bits = bitcast<vec4<u32>>(values);
    if format >= FULL {
        return bits;
    }
    let sign = (bits >> vec4(16u)) & vec4(0x8000u);
    let size = bits & vec4(unknown(0x7fffffffu));
    let nan = size > vec4(0x7f800000u);
    if format == BF16 {
        return sign | select(round_off(size, vec4(16u)), vec4(0x7fc0u), nan);
    }
    let exponent = size >> vec4(23u);
    let rounded = round_off(size - (112u << 23u), vec4(13u));
    if all(exponent - 113u < vec4(30u)) {
        return sign | rounded;
    }
    let normal = min(rounded, vec4(0x7c00u));
    let subnormal = round_off((size & vec4(0x7fffffu)) | vec4(0x800000u), 126u - clamp(exponent, vec4(100u), vec4(112u)));
    return sign | select(select(normal, subnormal, exponent <= vec4(112u)), vec4(0x7e00u), nan);
}

// The same as two words. Once values are rounded and in f16's normal range, packing them is exact.
fn encode_pairs(values: vec4<f32>, format: u32) -> vec2<u32> {
    let bits = bitcast<vec4<u32>>(values);
    if format == F16 && all((bits << vec4(1u)) - (113u << 24u) < vec4(29u << 24u)) {
        let rounded = bitcast<vec4<f32>>((bits + 0xfffu + ((bits >> vec4(13u)) & vec4(1u))) & vec4(0xffffe000u));
        return vec2(pack2x16float(rounded.xy), pack2x16float(rounded.zw));
    }
    let halves = encode(values, format);
    return halves.xz | (halves.yw << vec2(16u));
}
