"""One factor, step by step: the implied covariance, the Newton steps and the standard errors."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import semlite as sl

np.set_printoptions(precision=4, suppress=True)
n, names = 100, ["y1", "y2", "y3", "y4"]
truth = np.array([0.8, 0.7, 0.7, 0.7, 0.51, 0.51, 0.51, 0.51])  # loadings, residual variances


def implied(parameters):
    """ΛΛ' + Θ, for a factor with variance 1."""
    loadings, residuals = parameters[:4], parameters[4:]
    return jnp.outer(loadings, loadings) + jnp.diag(residuals)


def discrepancy(parameters, sample):
    """logdet Σ + tr(Σ⁻¹S)."""
    sigma = implied(parameters)
    return jnp.linalg.slogdet(sigma)[1] + jnp.trace(jnp.linalg.solve(sigma, sample))


rng = np.random.default_rng(1)
rows = rng.normal(size=(n, 1)) * truth[:4] + rng.normal(size=(n, 4)) * np.sqrt(truth[4:])
sample = np.cov(rows.T, bias=True)
fit = sl.cfa(
    "f =~ y1 + y2 + y3 + y4", pd.DataFrame(rows, columns=names), std_lv=True, information="observed"
)
table = fit.parameter_estimates().query("se > 0")

with jax.enable_x64(True):
    print("ΛΛ' + Θ in the population:", np.asarray(implied(truth)), sep="\n")
    print("\nS, from the simulated rows:", sample, sep="\n")
    print(f"\nlogdet Σ + tr(Σ⁻¹S) at the population's values: {discrepancy(truth, sample):.8f}")

    # semlite's trace is measured from a perfect fit, where Σ = S.
    perfect = np.linalg.slogdet(sample)[1] + len(sample)
    for step, value in enumerate(fit.trace):
        print(f"  after {step} Newton steps: {perfect + value:.8f}")

    estimates = table["est"].to_numpy()
    print("\nΛΛ' + Θ at the estimates:", np.asarray(implied(estimates)), sep="\n")
    hessian = np.asarray(jax.jit(jax.hessian(discrepancy))(estimates, sample))

table["from_hessian"] = np.sqrt(np.diag(2 * np.linalg.inv(hessian) / n))
print("\nStandard errors from semlite, and as the square roots of the diagonal of 2H⁻¹/n:")
print(table[["lhs", "op", "rhs", "est", "se", "from_hessian"]].round(4).to_string(index=False))
