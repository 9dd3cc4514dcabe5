"""The clusters' colours, which maps and plots share."""

import colorsys

import numpy as np

# Steps of the golden ratio give clusters with close numbers distant hues. After eight, hues come close to
# earlier ones, so the shade changes.
_HUE_STEP = 0.618034
_HUES = 8
_SHADES = ((0.50, 0.70), (0.78, 0.80), (0.27, 0.75))  # lightness and saturation


def palette(k: int) -> np.ndarray:
    """Red, green and blue from 0 to 1. A cluster's colour follows from its number alone."""
    shades = (_SHADES[number // _HUES % len(_SHADES)] for number in range(k))
    return np.array([colorsys.hls_to_rgb((0.58 + i * _HUE_STEP) % 1, *shade) for i, shade in enumerate(shades)])
