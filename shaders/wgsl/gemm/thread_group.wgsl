{# A group of `group_threads` threads that shares four columns of some rows, whose sums are `sums_0` and so on. #}

{# The entry point's last arguments and its first lines, which give `thread`. #}
{% macro thread_number(subgroups) %}
{% if subgroups %}
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroup_count: u32,
    @builtin(subgroup_size) given_width: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    @builtin(local_invocation_index) local_index: u32,
) {
    // The driver chooses the width, and need not fill its subgroups. If it doesn't, nothing is shuffled.
    let are_full = subgroup_count * given_width == THREADS;
    let width = select(1u, given_width, are_full);
    let thread = select(local_index, subgroup * width + lane, are_full);
{% else %}
    @builtin(local_invocation_index) thread: u32,
) {
{% endif %}
{% endmacro %}

{# `round` rows are added up at once. #}
{% macro thread_group_memory(round) %}
var<workgroup> partial: array<Quad, {{ round }}u * THREADS>;
{% endmacro %}

{# Adds up the sums for the rows from `top`, by shuffles if there are subgroups and then through workgroup #}
{# memory, and finishes them. It needs `thread`, `thread_rank`, `is_spare`, `output` and `col`. #}
{% macro finish_thread_group(rows, round, subgroups, top) %}
    // How many neighbouring threads hold the same sums.
    var agreeing = 1u;
{% if subgroups %}
    for (; agreeing < params.group_threads && agreeing * params.thread_stride < width; agreeing *= 2u) {
{% for row in range(rows) %}
        sums_{{ row }} += subgroupShuffleXor(sums_{{ row }}, agreeing * params.thread_stride);
{% endfor %}
    }
{% endif %}
    let leader = thread - thread_rank * params.thread_stride;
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
        for (var half = params.group_threads / 2u; half >= agreeing; half /= 2u) {
            if thread_rank < half {
{% for i in range(round) %}
                partial[{{ i }}u * THREADS + thread] += partial[{{ i }}u * THREADS + thread + half * params.thread_stride];
{% endfor %}
            }
            workgroupBarrier();
        }
        for (var i = thread_rank; i < {{ round }}u && !is_spare; i += params.group_threads) {
            finish(output, {{ top }} + first + i, col, partial[i * THREADS + leader]);
        }
    }
{% endmacro %}
