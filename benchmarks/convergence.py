"""Hard fits beside lavaan: who converges, and who reaches the lower discrepancy.

python benchmarks/convergence.py --seed 1 --each 20 --rscript Rscript
"""

import argparse
import json
import subprocess
import tempfile
import warnings
from pathlib import Path

import pandas as pd
from convergence_cases import Case, cases

import semlite as sl

SAME = 1e-6  # discrepancies that differ by less are equal


def lavaan_answers(study: list[Case], rscript: str, saved: Path | None) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        asked, answers = Path(folder, "cases.json"), saved or Path(folder, "answers.json")
        if not answers.exists():
            records = [
                {"model": c.model, "cov": c.cov.values.tolist(), "nobs": c.nobs} for c in study
            ]
            asked.write_text(json.dumps(records))
            subprocess.run([rscript, Path(__file__).with_suffix(".R"), asked, answers], check=True)
        return json.loads(answers.read_text())


def fit(case: Case) -> sl.Fit:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sl.SemliteWarning)
        return sl.sem(
            case.model, sample_cov=case.cov, sample_nobs=case.nobs, sample_cov_rescale=False
        )


def compare(ours: sl.Fit, theirs: dict) -> dict[str, bool]:
    gap = ours.trace[-1] - theirs.get("discrepancy", float("nan"))
    named = any(d.code == "not_converged" and d.variables for d in ours.diagnostics)
    return {
        "Fits": True,
        "lavaan converged": theirs["converged"],
        "semlite converged": ours.converged,
        "lavaan admissible": theirs.get("admissible", False),
        "semlite admissible": ours.admissible,
        "semlite lower": gap < -SAME,
        "semlite higher": gap > SAME,
        "lavaan alone converged": theirs["converged"] and not ours.converged,
        "No cause named": not ours.converged and not named,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--each", type=int, default=20, help="samples of each design")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument(
        "--saved", type=Path, help="a file that keeps lavaan's answers between runs"
    )
    options = parser.parse_args()
    study = list(cases(options.seed, options.each))
    answers = lavaan_answers(study, options.rscript, options.saved)
    results = pd.DataFrame(compare(fit(case), answer) for case, answer in zip(study, answers))
    table = results.groupby([case.design for case in study], sort=False).sum()
    table.loc["all"] = table.sum()
    print("| Design |", " | ".join(table.columns), "|\n|---|" + "--:|" * len(table.columns))
    for design, counts in table.iterrows():
        print(f"| {design} |", " | ".join(map(str, counts)), "|")


if __name__ == "__main__":
    main()
