"""A logistic regression by a likelihood written out in full, and by glm."""

import jax.numpy as jnp
import numpy as np
import pandas as pd

import semlite as sl

rng = np.random.default_rng(2)
x = rng.normal(size=2500)
data = pd.DataFrame({"x": x, "y": rng.binomial(1, 1 / (1 + np.exp(-0.017 - 0.217 * x)))})


def loglik(params, data):
    eta = params["intercept"] + params["slope"] * data["x"]
    return data["y"] * eta - jnp.logaddexp(0, eta)  # log(1 + exp(eta)), without overflow


by_likelihood = sl.mle(loglik, {"intercept": 0, "slope": 0}, data)
by_glm = sl.glm("y ~ x", data, family="binomial")
print(by_glm.summary())

fits = {"likelihood": by_likelihood, "glm": by_glm}
table = pd.concat(
    {name: fit.parameter_estimates()[["est", "se"]] for name, fit in fits.items()}, axis=1
)
print("\nThe true values are 0.017 and 0.217:")
print(table.set_axis(["intercept", "slope"]))
assert np.allclose(table["likelihood"], table["glm"])

by_glm.plot().savefig("logistic.png")
by_likelihood.plot_surface("intercept", "slope").savefig("logistic_contour.png")
