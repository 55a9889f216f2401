"""Fit measures and coverage for incomplete data."""

from semlite.inference.analysis import Analysis
from semlite.stats.baseline import baseline_test
from semlite.stats.fit_measures import likelihood_measures, moment_measures
from semlite.stats.indices import Measures


def fiml_measures(analysis: Analysis) -> Measures:
    return moment_measures(analysis, baseline_test(analysis)) | likelihood_measures(analysis)
