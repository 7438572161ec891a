{# Declares the three planes of a group of A that is rounded to bytes, from its quads `values0` to `values7`. #}
{% macro rounded_planes() %}
    // As bits, sizes keep their order, with NaN on top. The floor keeps the inverse finite.
    var sizes = vec4(bitcast<u32>(0x1p-119f));
{% for four in range(8) %}
    sizes = max(sizes, bitcast<vec4<u32>>(values{{ four }}) & vec4(0x7fffffffu));
{% endfor %}
    let largest = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    // Dividing by the scale is accurate, as dividing by the largest might not be. A scale that isn't finite stays so.
    let scale = bitcast<f32>(select(bitcast<u32>(bitcast<f32>(largest) / 127.0), largest, largest >= 0x7f800000u));
    let inverse = 1.0 / scale;
    var sums = vec2<i32>();
{% for four in range(8) %}
    let codes{{ four }} = pack4xI8(vec4<i32>(round(values{{ four }} * inverse)));
    sums[{{ four // 4 }}] += dot4I8Packed(codes{{ four }}, 0x01010101u);
{% endfor %}
    let plane0 = vec4(codes0, codes1, codes2, codes3);
    let plane1 = vec4(codes4, codes5, codes6, codes7);
    let plane2 = bitcast<vec4<u32>>(scale * Quad(1.0, vec2<f32>(sums), f32(sums.x + sums.y)));
{% endmacro %}
