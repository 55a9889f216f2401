"""Six days' walks by maximum likelihood; then one regression, fitted in three ways."""

import numpy as np
import pandas as pd
from jax.scipy.stats import norm

import semlite as sl


def walk_loglik(params, distances):
    return norm.logpdf(distances, params["mu"], params["sigma"])


walks = sl.mle(
    walk_loglik,
    start={"mu": 0, "sigma": 1},
    data=[294, 262, 196, 79, 191, 677],
    bounds={"sigma": (0, None)},
)
print(walks.summary(ci=True))
print("\nWith six rows the likelihood is skewed, and so is the profile interval of sigma:")
print(walks.profile_intervals().round(1))

walks.plot_profile("mu").savefig("walks_mu.png")
walks.plot_profile("sigma").savefig("walks_sigma.png")
walks.plot_surface("mu", "sigma").savefig("walks_contour.png")
walks.plot_surface("mu", "sigma", kind="surface").savefig("walks_surface.png")


def line_loglik(params, data):
    return norm.logpdf(data["y"], params["a"] + params["b"] * data["x"], params["sigma"])


def squared_loss(params, data):
    return (data["y"] - params["a"] - params["b"] * data["x"]) ** 2


rng = np.random.default_rng(1)
x = rng.uniform(1, 5, 1000)
line = pd.DataFrame({"x": x, "y": 1 + 3 * x + rng.normal(0, 0.5, 1000)})

by_likelihood = sl.mle(line_loglik, {"a": 0, "b": 0, "sigma": 1}, line, {"sigma": (0, None)})
by_loss = sl.minimize(squared_loss, {"a": 0, "b": 0}, line)
by_glm = sl.glm("y ~ x", line)

estimates = pd.DataFrame(
    {
        "likelihood": [by_likelihood.params["a"], by_likelihood.params["b"]],
        "squared loss": [by_loss.params["a"], by_loss.params["b"]],
        "glm": by_glm.parameter_estimates()["est"].tolist(),
    },
    index=["intercept", "slope"],
)
print("\nThe line y = 1 + 3x, from 1,000 noisy rows:")
print(estimates)
assert np.allclose(estimates, estimates[["glm"]])

by_glm.plot().savefig("line.png")
by_loss.plot_surface("a", "b").savefig("line_loss.png")
