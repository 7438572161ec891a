{# A team of `members` threads that shares four columns of some rows, whose sums are `sums_0` and so on. #}

{# The entry point's last arguments and its first line, which give `thread`. #}
{% macro thread_number(subgroups) %}
{% if subgroups %}
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) width: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    let thread = subgroup * width + lane;
{% else %}
    @builtin(local_invocation_index) thread: u32,
) {
{% endif %}
{% endmacro %}

{# `round` rows are added up at once. #}
{% macro team_memory(round) %}
var<workgroup> partial: array<Quad, {{ round }}u * THREADS>;
{% endmacro %}

{# Adds up the sums for the rows from `top`, by shuffles if there are subgroups and then through workgroup #}
{# memory, and finishes them. It needs `thread`, `member`, `is_spare`, `output` and `col`. #}
{% macro finish_team(rows, round, subgroups, top) %}
    // How many neighbouring members hold the same sums.
    var agreeing = 1u;
{% if subgroups %}
    for (; agreeing < params.members && agreeing * params.member_step < width; agreeing *= 2u) {
{% for row in range(rows) %}
        sums_{{ row }} += subgroupShuffleXor(sums_{{ row }}, agreeing * params.member_step);
{% endfor %}
    }
{% endif %}
    let leader = thread - member * params.member_step;
    for (var first = 0u; first < min(params.m, {{ rows }}u); first += {{ round }}u) {
        workgroupBarrier();
        switch first {
{% for first in range(0, rows, round) %}
            case {{ first }}u: {
{% for i in range(round) %}
                partial[{{ i }}u * THREADS + thread] = sums_{{ first + i }};
{% endfor %}
            }
{% endfor %}
            default: {}
        }
        workgroupBarrier();
        for (var half = params.members / 2u; half >= agreeing; half /= 2u) {
            if member < half {
{% for i in range(round) %}
                partial[{{ i }}u * THREADS + thread] += partial[{{ i }}u * THREADS + thread + half * params.member_step];
{% endfor %}
            }
            workgroupBarrier();
        }
        for (var i = member; i < {{ round }}u && !is_spare; i += params.members) {
            finish(output, {{ top }} + first + i, col, partial[i * THREADS + leader]);
        }
    }
{% endmacro %}
