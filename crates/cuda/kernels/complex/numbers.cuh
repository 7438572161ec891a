// Complex arithmetic, under the names that `panels/numbers.cuh` has for reals. That file includes this one.
#pragma once

// An element is aligned to its size.
struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;

    Complex() = default;
    INLINE Complex(Real re, Real im = 0) : re(re), im(im) {}
};

INLINE Real real_part(Complex a) { return a.re; }
INLINE Real imaginary_part(Complex a) { return a.im; }
INLINE Complex conjugate(Complex a) { return {a.re, -a.im}; }
INLINE Real modulus(Complex a) { return hypot(a.re, a.im); }
// It is NaN if either part is.
INLINE Real largest_part(Complex a) { return fabs(a.re) > fabs(a.im) || a.re != a.re ? fabs(a.re) : fabs(a.im); }
INLINE bool is_finite(Complex a) { return isfinite(a.re) && isfinite(a.im); }
INLINE Real plus_square(Real sum, Complex a) { return fma(a.re, a.re, fma(a.im, a.im, sum)); }
INLINE Real minus_square(Real sum, Complex a) { return fma(-a.re, a.re, fma(-a.im, a.im, sum)); }
INLINE Real poisoned(Real poison, Complex a) { return poisoned(poisoned(poison, a.re), a.im); }
INLINE Complex with_positive_real_part(Complex a) { return {fabs(a.re), a.re < 0 ? -a.im : a.im}; }
INLINE Complex shuffled(Complex a, int lane) { return {shuffled(a.re, lane), shuffled(a.im, lane)}; }
INLINE Complex shuffled_xor(Complex a, int apart) { return {shuffled_xor(a.re, apart), shuffled_xor(a.im, apart)}; }

INLINE bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
INLINE Complex operator-(Complex a) { return {-a.re, -a.im}; }
INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
INLINE void operator+=(Complex& a, Complex b) { a = a + b; }
INLINE Complex operator*(Complex a, Real b) { return {a.re * b, a.im * b}; }
INLINE Complex operator*(Real a, Complex b) { return b * a; }
INLINE Complex operator*(Complex a, Complex b) { return {fma(a.re, b.re, -a.im * b.im), fma(a.re, b.im, a.im * b.re)}; }
INLINE Complex operator/(Complex a, Real b) { return {a.re / b, a.im / b}; }

INLINE Complex fma(Complex a, Real b, Complex sum) { return {fma(a.re, b, sum.re), fma(a.im, b, sum.im)}; }
INLINE Complex fma(Real a, Complex b, Complex sum) { return fma(b, a, sum); }
INLINE Complex fma(Complex a, Complex b, Complex sum) {
    return {fma(-a.im, b.im, fma(a.re, b.re, sum.re)), fma(a.re, b.im, fma(a.im, b.re, sum.im))};
}

// Its square must neither overflow nor vanish.
INLINE Complex inverse_of(Complex a) { return conjugate(a) * (1 / plus_square(0, a)); }

// Smith's division: a quotient is the dividend times `scale`, over `size`, times `turn`. The scale keeps the size finite.
struct ComplexDivisor {
    Real scale;
    RealDivisor size;
    Complex turn;

    ComplexDivisor() = default;
    INLINE explicit ComplexDivisor(Complex value) : size(1) {
        const bool is_steep = fabs(value.im) > fabs(value.re);
        const Real larger = is_steep ? value.im : value.re, smaller = is_steep ? value.re : value.im, ratio = smaller / larger;
        scale = fabs(larger) > 1 ? Real(0.5) : Real(1);
        size = RealDivisor(fma(smaller * scale, ratio, larger * scale));
        turn = is_steep ? Complex(ratio, -1) : Complex(1, -ratio);
    }

    INLINE Complex divide(Complex value) const { return Complex(size.divide(value.re * scale), size.divide(value.im * scale)) * turn; }
};
