"""A linear classifier on fixed features: the inputs, and random Fourier features of them.

    u = fold(signs * x)
    features = [u, cos(u @ frequencies + phases)]

Inputs wider than `WIDEST` are folded: given random signs, cut into equal strips, and added.
That is a count sketch, which keeps inner products on average and needs no matrix.

The cosines are those of Rahimi and Recht, NIPS 2007, for the kernel exp(-|x - x'|^2 / 2d) on
d inputs. That width suits inputs whose mean square is near 1, as the encoders give them.

This is its NumPy side. The network is `RandomFeatures`, among the architectures.
"""

import math

import numpy as np

from fedlabelnoise.arrays import Floats, Weights

WIDEST = 2_048
WAVES = 512
"""The number of Fourier features."""


def strips(inputs: int) -> int:
    return math.ceil(inputs / WIDEST)


def linear_width(inputs: int) -> int:
    """Count the features that are linear in the inputs. They come first."""
    return math.ceil(inputs / strips(inputs))


def features(weights: Weights, x: Floats, with_waves: bool = True) -> Floats:
    """Compute what the head of a `RandomFeatures` with these weights is given, in NumPy."""
    linear = x.reshape(len(x), -1)
    inputs = linear.shape[1]
    if (count := strips(inputs)) > 1:
        padding = count * linear_width(inputs) - inputs
        padded = np.pad(linear * weights["signs"], ((0, 0), (0, padding)))
        linear = padded.reshape(len(x), count, -1).sum(axis=1)
    if not with_waves:
        return linear
    width = linear.shape[1]
    joined = np.empty((len(x), width + WAVES), np.float32)
    joined[:, :width] = linear
    angles = np.matmul(linear, weights["frequencies"], out=joined[:, width:])
    angles += weights["phases"]
    np.cos(angles, out=angles)
    return joined


def with_head(weights: Weights, coefficients: Floats, bias: Floats) -> Weights:
    """Put in a head. Features past the rows of `coefficients`, (D, K), get no weight."""
    weight = np.zeros_like(weights["head.weight"])
    weight[:, : len(coefficients)] = coefficients.T
    return weights | {"head.weight": weight, "head.bias": bias.astype(np.float32)}
