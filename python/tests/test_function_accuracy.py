"""Functions that are formulas, against SciPy, NumPy and mpmath, over their whole range."""

import mpmath
import numpy as np
import pytest
import scipy.special as sp

import tenon


def sizes(low, high):
    return np.geomspace(low, high, 801)


def signed(low, high):
    return np.concatenate([sizes(low, high), -sizes(low, high)])


def precisely(function):
    """For where SciPy itself is off by more than a few units."""
    return np.vectorize(mpmath.workdps(30)(lambda x: float(function(x))))


INSIDE = np.concatenate([signed(1e-30, 0.5), 1 - sizes(1e-7, 0.5)])
FRACTIONS = np.concatenate([sizes(1e-37, 0.5), 1 - sizes(1e-7, 0.5)])
NEGATIVE = -np.arange(0.05, 30, 0.1)

# The function, its oracle, its arguments, and the size below which its error is absolute.
CASES = {
    "tan": (tenon.tan, np.tan, signed(1e-30, 1e9), 0),
    "asin": (tenon.asin, np.arcsin, INSIDE, 0),
    "acos": (tenon.acos, np.arccos, INSIDE, 0),
    "atan": (tenon.atan, np.arctan, signed(1e-30, 1e38), 0),
    "sinh": (tenon.sinh, np.sinh, signed(1e-30, 89.4), 0),
    "cosh": (tenon.cosh, np.cosh, signed(1e-30, 89.4), 0),
    "asinh": (tenon.asinh, np.arcsinh, signed(1e-30, 1e38), 0),
    "acosh": (tenon.acosh, np.arccosh, 1 + sizes(1e-7, 1e38), 0),
    "atanh": (tenon.atanh, np.arctanh, INSIDE, 0),
    "sinc": (tenon.sinc, np.sinc, signed(1e-30, 50), 1),
    "exp2": (tenon.exp2, np.exp2, signed(1e-30, 125), 0),
    "log2": (tenon.log2, np.log2, sizes(1e-37, 1e38), 0),
    "log10": (tenon.log10, np.log10, sizes(1e-37, 1e38), 0),
    "logit": (tenon.logit, sp.logit, FRACTIONS, 0),
    "lgamma": (tenon.lgamma, sp.gammaln, sizes(1e-30, 1e30), 1),
    "lgamma near its zeros": (tenon.lgamma, precisely(mpmath.loggamma), sizes(0.3, 12), 0.01),
    "lgamma below 0": (tenon.lgamma, sp.gammaln, NEGATIVE, 1),
    "digamma": (tenon.digamma, sp.digamma, np.append(sizes(1e-30, 1e30), sizes(0.3, 12)), 1),
    "digamma below 0": (tenon.digamma, precisely(mpmath.digamma), NEGATIVE, 4),
    "trigamma": (lambda x: x.polygamma(1), lambda x: sp.polygamma(1, x), sizes(1e-9, 1e9), 0),
    "trigamma below 0": (lambda x: x.polygamma(1), lambda x: sp.polygamma(1, x), NEGATIVE, 0),
    "zeta": (lambda x: tenon.special.zeta(x, 1), sp.zeta, sizes(1.001, 200), 0),
    "erfinv": (tenon.erfinv, sp.erfinv, INSIDE, 0),
    "erfcx": (tenon.special.erfcx, sp.erfcx, np.append(sizes(1e-3, 1e9), -sizes(1e-3, 2)), 0),
    "ndtri": (tenon.special.ndtri, sp.ndtri, FRACTIONS, 0),
    "log_ndtr": (tenon.special.log_ndtr, sp.log_ndtr, signed(1e-3, 1e9), 0.01),
    "i0": (tenon.i0, sp.i0, signed(1e-3, 90), 0),
    "i1": (tenon.special.i1, sp.i1, signed(1e-3, 90), 0),
    "i0e": (tenon.special.i0e, sp.i0e, signed(1e-3, 1e9), 0),
    "i1e": (tenon.special.i1e, sp.i1e, signed(1e-3, 1e9), 0),
}
POINTS = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CASES)
def test_error_is_a_few_units_in_the_last_place(name, dtype):
    function, oracle, arguments, floor = CASES[name]
    x = arguments.astype(dtype)
    expected = oracle(x.astype(np.float64))
    error = np.abs(function(tenon.tensor(x)).numpy() - expected)
    units = error / np.maximum(np.abs(expected), floor + 1e-300) / np.finfo(dtype).eps
    assert units.max() <= 8, f"at {x[units.argmax()]}"


@pytest.mark.parametrize("name", [n for n in CASES if " " not in n and n != "trigamma"])
def test_zeros_poles_and_infinities(name):
    function, oracle, _, _ = CASES[name]
    with np.errstate(all="ignore"):
        expected = oracle(np.array(POINTS))
    found = function(tenon.tensor(POINTS, dtype=tenon.float64)).numpy()
    # Where C and PyTorch settle it otherwise than SciPy.
    if name == "lgamma":
        expected[7] = np.inf
    elif name in ("i0", "i1"):
        expected[6:8] = [np.inf, np.inf if name == "i0" else -np.inf]
    elif name == "zeta":
        expected[np.array(POINTS) < 1] = np.nan
    np.testing.assert_allclose(found, expected, rtol=1e-14, atol=1e-16)


def test_logarithms_of_whole_powers_are_whole():
    powers = np.arange(-126, 128)
    assert tenon.tensor(2.0**powers).float().log2().tolist() == powers.tolist()
    assert tenon.tensor(10.0 ** np.arange(11)).float().log10().tolist() == list(range(11))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_frexp_and_ldexp_are_exact_from_the_least_number_to_the_greatest(dtype):
    info = np.finfo(dtype)
    x = np.array([info.smallest_subnormal, info.tiny, 1 - info.epsneg, 1, -3, info.max], dtype)
    mantissa, exponent = tenon.frexp(tenon.tensor(x))
    assert [mantissa.tolist(), exponent.tolist()] == [part.tolist() for part in np.frexp(x)]
    assert tenon.ldexp(mantissa, exponent).tolist() == x.tolist()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nextafter_has_numpys_bits_at_zeros_and_at_the_ends_of_the_range(dtype):
    limits = np.finfo(dtype)
    ends = np.array([limits.smallest_subnormal, limits.smallest_normal, limits.max])
    points = np.concatenate([POINTS, ends, -ends]).astype(dtype)
    a, b = points[:, None], points
    with np.errstate(over="ignore"):
        # Of two zeros C takes the second, and NumPy's float16 the first.
        expected = np.where(a == b, b, np.nextafter(a, b))
    assert repr(tenon.nextafter(tenon.tensor(a), tenon.tensor(b)).tolist()) == repr(
        expected.tolist()
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_nextafter_changes_the_bits_by_one_in_every_binade(dtype):
    info = tenon.finfo(getattr(tenon, dtype))
    integer = np.dtype(f"int{info.bits}")
    per_binade = round(1 / info.eps)
    binades = np.arange(2 ** (info.bits - 1) // per_binade - 1)[:, None] * per_binade
    bits = (binades + np.array([0, 1, per_binade // 2, per_binade - 1])).astype(integer).ravel()[1:]
    x = tenon.tensor(bits).view(getattr(tenon, dtype))
    for target, step in [(np.inf, 1), (0, -1)]:
        found = x.nextafter(x.new_tensor(target)).view(getattr(tenon, integer.name))
        np.testing.assert_array_equal(found, bits + step)


def test_nextafter_runs_on_a_device_that_cannot_show_bits():
    x = tenon.tensor([1.0, -2.0], device="npu")
    assert x.nextafter(x * 0).tolist() == [1 - 2**-24, -2 + 2**-23]
