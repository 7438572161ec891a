// Looks a group's codes up in `table`. WGSL can't permute bytes, so this is bit-sliced: the codes are transposed into a plane
// for each of their bits, each bit of the entries is a Boolean function of those, and the results are transposed back.
{# Bit `out` of the entries from `first` on, which the planes up to `bit` choose among. #}
{% macro plane(out, first, bit) %}
{% if bit < 0 %}{{ "~0u" if table[first] // 2 ** out % 2 else "0u" }}{% else %}
{% set clear, raised = plane(out, first, bit - 1), plane(out, first + 2 ** bit, bit - 1) %}
{% if clear == raised %}{{ clear }}{% else %}(({{ clear }} & ~planes[{{ bit }}]) | ({{ raised }} & planes[{{ bit }}])){% endif %}
{% endif %}
{% endmacro %}

fn merged(inside: vec4<u32>, outside: vec4<u32>, mask: vec4<u32>) -> vec4<u32> {
    return (inside & mask) | (outside & ~mask);
}

// Transposes the square of bits that each nibble makes with its fellows in the other words.
fn transposed(words: vec4<u32>) -> vec4<u32> {
    let pairs = merged(words, vec4(words.yw << vec2(1u), words.xz >> vec2(1u)).xzyw, vec2(0x55555555u, 0xaaaaaaaau).xyxy);
    return merged(pairs, vec4(pairs.zw << vec2(2u), pairs.xy >> vec2(2u)), vec2(0x33333333u, 0xccccccccu).xxyy);
}

// The low nibbles are the first half of the group.
fn looked_up(nibbles: vec4<u32>) -> Codes {
    let planes = transposed(nibbles);
{% for name in ["low", "high"] %}{% set first = 4 * loop.index0 %}
    let {{ name }} = transposed(vec4(
{% for out in range(first, first + 4) %}
        {{ plane(out, 0, low_bits + high_bits - 1) }},
{% endfor %}
    ));
{% endfor %}
    return Codes(merged(low, high << vec4(4u), vec4(0x0f0f0f0fu)), merged(low >> vec4(4u), high, vec4(0x0f0f0f0fu)));
}
