// Complex arithmetic. An element is aligned to its size.
#pragma once
#include "panels/numbers.cuh"

struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;
};

INLINE Complex conjugate(Complex a) { return {a.re, -a.im}; }
INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
INLINE Complex operator*(Complex a, Real b) { return {a.re * b, a.im * b}; }
INLINE Complex operator/(Complex a, Real b) { return {a.re / b, a.im / b}; }
INLINE Complex operator*(Complex a, Complex b) { return {fma(a.re, b.re, -a.im * b.im), fma(a.re, b.im, a.im * b.re)}; }

// `sum + a·b`.
INLINE Complex plus_product(Complex sum, Complex a, Complex b) {
    return {fma(-a.im, b.im, fma(a.re, b.re, sum.re)), fma(a.re, b.im, fma(a.im, b.re, sum.im))};
}

INLINE Complex minus_product(Complex sum, Complex a, Complex b) { return plus_product(sum, a, {-b.re, -b.im}); }

// Smith's division: a quotient is the dividend times `scale`, over `size`, times `turn`. The scale keeps the size finite.
struct ComplexDivisor {
    Real scale, size;
    Complex turn;

    INLINE explicit ComplexDivisor(Complex value) {
        const bool is_steep = fabs(value.im) > fabs(value.re);
        const Real larger = is_steep ? value.im : value.re, smaller = is_steep ? value.re : value.im, ratio = smaller / larger;
        scale = fabs(larger) > 1 ? Real(0.5) : Real(1);
        size = fma(smaller * scale, ratio, larger * scale);
        turn = is_steep ? Complex{ratio, -1} : Complex{1, -ratio};
    }

    INLINE Complex divide(Complex value) const { return value * scale / size * turn; }
};
