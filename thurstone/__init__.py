"""Perceptual scales from paired comparisons, with the Number of Distinguishable Levels (NDL).

```python
data = thurstone.read("trials.csv")
for group in data.groups():
    print(thurstone.bootstrap(group))
```
"""

__lazy_modules__ = [
    "thurstone",
    "thurstone.analysis",
    "thurstone.data.comparisons",
    "thurstone.data.read_report",
    "thurstone.data.screening",
    "thurstone.errors",
    "thurstone.formatting.records",
    "thurstone.inference.group_fits",
    "thurstone.inference.model_fit",
    "thurstone.inference.modeling",
    "thurstone.inference.point_estimate",
    "thurstone.inference.predictive",
    "thurstone.inference.resampling",
    "thurstone.inference.results",
    "thurstone.inference.sample_result",
    "thurstone.inference.sampling",
    "thurstone.io.reader",
    "thurstone.settings",
    "thurstone.statistics.checks",
    "thurstone.statistics.contrasts",
    "thurstone.statistics.model_comparison",
    "thurstone.statistics.regression",
    "thurstone.study.pair_selection",
    "thurstone.study.plan_result",
    "thurstone.study.power",
]

from thurstone import core, plots
from thurstone.analysis import Analysis, CueAnalysis, analyse
from thurstone.data.comparisons import Comparisons
from thurstone.data.read_report import ReadReport
from thurstone.data.screening import Exclusion
from thurstone.errors import InputError
from thurstone.formatting.records import Contrast, Interval, LinearModel
from thurstone.inference.group_fits import fit_groups
from thurstone.inference.model_fit import ModelFit
from thurstone.inference.modeling import fit_model
from thurstone.inference.point_estimate import fit
from thurstone.inference.predictive import PriorPredictive, prior_predictive
from thurstone.inference.resampling import bootstrap
from thurstone.inference.results import Bootstrap, Fit, Result
from thurstone.inference.sample_result import Sample
from thurstone.inference.sampling import sample
from thurstone.io.reader import read
from thurstone.settings import Prior, Settings
from thurstone.statistics.checks import Checks, check
from thurstone.statistics.contrasts import compare
from thurstone.statistics.model_comparison import compare_models, cross_validate
from thurstone.statistics.regression import Cues, cues
from thurstone.study.pair_selection import next_pairs
from thurstone.study.plan_result import Assumption, Plan
from thurstone.study.power import plan

__all__ = [
    "Analysis",
    "Assumption",
    "Bootstrap",
    "Checks",
    "Comparisons",
    "Contrast",
    "CueAnalysis",
    "Cues",
    "Exclusion",
    "Fit",
    "InputError",
    "Interval",
    "LinearModel",
    "ModelFit",
    "Plan",
    "Prior",
    "PriorPredictive",
    "ReadReport",
    "Result",
    "Sample",
    "Settings",
    "analyse",
    "bootstrap",
    "check",
    "compare",
    "compare_models",
    "core",
    "cross_validate",
    "cues",
    "fit",
    "fit_groups",
    "fit_model",
    "next_pairs",
    "plan",
    "plots",
    "prior_predictive",
    "read",
    "sample",
]
