"""A likelihood of your own: y = slope × x + intercept, with scatter beyond the quoted errors.

The least that a pipeline needs is `def log_likelihood(theta)`, returning ln L at one point.
This one also reads a data file once, and takes many points at a time, which is much faster.
"""

import numpy as np

import bayestherm as bt


def likelihood(file):
    """Called once, with the options of the pipeline file. Returns ln L as a function of the parameters."""
    table = bt.io.read_table(file, expect=["x", "y", "error"])  # columns go by the names in the header
    x, y, error = table["x"], table["y"], table["error"]
    if (error < 0).any():
        raise ValueError(f"{file}: the error in row {np.argmax(error < 0) + 1} is negative.")

    def pointwise(theta):
        """ln L of each datum: theta has shape (points, 3), and the result (points, data)."""
        slope, intercept, scatter = theta.T[:, :, None]
        variance = error**2 + scatter**2
        return -0.5 * ((y - slope * x - intercept) ** 2 / variance + np.log(2 * np.pi * variance))

    def log_likelihood(theta):
        return pointwise(theta).sum(axis=1)

    log_likelihood.parameters = ("slope", "intercept", "scatter")  # the columns of theta
    log_likelihood.vectorized = True
    log_likelihood.pointwise = pointwise  # optional: adds the learning capacity and each datum's influence
    return log_likelihood


def y_at_5(theta):
    """A derived parameter, at one point. theta is in the order of [parameters]."""
    slope, intercept, _ = theta
    return slope * 5 + intercept
