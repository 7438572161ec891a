{# A polynomial in the quad `x`, by Horner's rule, from the highest power down. #}
{% macro polynomial(x, coefficients) %}
{% for _ in coefficients[1:] %}({% endfor %}Quad({{ coefficients[0] }}){% for c in coefficients[1:] %} * {{ x }} + Real({{ c }})){% endfor %}
{% endmacro %}
