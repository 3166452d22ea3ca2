"""Write the bundled examples: predictions on simulated card payments and loan applications.

Rows are independent. Customers repeat to demonstrate --group, but do not affect the outcome.
"""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

OUTPUT_DIRECTORY = Path(__file__).parent.parent / "src" / "costbound" / "example"
COST_TEMPLATE = (
    "action \\ class,ok,fraud\napprove,0,{false_negative_cost}\nreview,3,3\ndecline,10,0\n"
)


def simulate_payments(rng: np.random.Generator, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    features = rng.normal(size=(row_count, 5))
    linear_term = 2.2 * features[:, 0]
    interaction_term = 1.4 * features[:, 1] * features[:, 2]
    hinge_term = 1.6 * np.maximum(features[:, 3], 0)
    odds = np.exp(-6 + linear_term + interaction_term + hinge_term)
    return features, rng.random(row_count) < odds / (1 + odds)


def write_payments() -> None:
    rng = np.random.default_rng(2027)
    training_data = simulate_payments(rng, 6000)
    models = {
        "forest": RandomForestClassifier(
            100, class_weight="balanced", min_samples_leaf=5, random_state=0
        ),
        "boost": HistGradientBoostingClassifier(
            max_depth=4, class_weight="balanced", random_state=0
        ),
        "linear": LogisticRegression(class_weight="balanced"),
    }
    for model in models.values():
        model.fit(*training_data)
    row_count = 6000
    for month_index, month in enumerate(("march", "april")):
        features, is_fraud = simulate_payments(rng, row_count)
        offset = month_index * row_count
        columns = {
            "id": [f"{offset + row + 1:05d}" for row in range(row_count)],
            "customer": offset + rng.integers(row_count // 2, size=row_count),
            "amount": rng.lognormal(4.4, 0.9, row_count).clip(1, 1000).round(2),
            "outcome": np.where(is_fraud, "fraud", "ok"),
            "today": np.where(features[:, 0] > 1.5, "decline", "approve"),
        }
        for name, model in models.items():
            probabilities = model.predict_proba(features)[:, 1].round(4)
            columns[f"{name}_ok"] = (1 - probabilities).round(4)
            columns[f"{name}_fraud"] = probabilities
        pl.DataFrame(columns).write_csv(OUTPUT_DIRECTORY / f"{month}.csv")
    (OUTPUT_DIRECTORY / "costs.csv").write_text(COST_TEMPLATE.format(false_negative_cost=100))
    (OUTPUT_DIRECTORY / "costs_by_amount.csv").write_text(
        COST_TEMPLATE.format(false_negative_cost="0.75*amount + 5")
    )


def simulate_applications(
    rng: np.random.Generator, row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return features, of which the first is a standardized age, and whether each defaults."""
    features = rng.normal(size=(row_count, 4))
    logits = -2.4 + features @ [-0.5, 1.3, 0.9, 0.0] + 0.8 * np.maximum(features[:, 3], 0) ** 2
    return features, logits + rng.logistic(size=row_count) > 0


def write_loans() -> None:
    """The old model decided each application, and a tenth of its declines were approved anyway."""
    rng = np.random.default_rng(2028)
    features, defaults = simulate_applications(rng, 20_000)
    old_model = LogisticRegression().fit(features[:, :2], defaults)
    new_model = HistGradientBoostingClassifier(max_depth=3, random_state=0).fit(features, defaults)
    row_count = 10_000
    for quarter in (1, 2):
        features, defaults = simulate_applications(rng, row_count)
        old_scores = old_model.predict_proba(features[:, :2])[:, 1].round(4)
        new_scores = new_model.predict_proba(features)[:, 1].round(4)
        is_approved = old_scores < 0.2
        propensities = np.where(is_approved, 1.0, 0.1)
        is_lent = rng.random(row_count) < propensities
        outcomes = pl.Series(np.where(defaults, "default", "repaid"))
        columns = {
            "id": quarter * 100_000 + np.arange(row_count),
            "age": np.take(["18-25", "26-45", "46+"], np.digitize(features[:, 0], [-0.9, 0.4])),
            "amount": (rng.lognormal(7.7, 0.5, row_count) // 50 * 50).clip(500, 5000).astype(int),
            "old_score": old_scores,
            "new_score": new_scores,
            "old_action": np.where(is_approved, "approve", "decline"),
            "propensity": propensities,
            "outcome": outcomes.scatter(np.flatnonzero(~is_lent), None),
        }
        pl.DataFrame(columns).write_csv(OUTPUT_DIRECTORY / f"loans_q{quarter}.csv")
    (OUTPUT_DIRECTORY / "loan_costs.csv").write_text(
        "action \\ class,repaid,default\napprove,0,0.6*amount\ndecline,0.12*amount,0\n"
    )


if __name__ == "__main__":
    write_payments()
    write_loans()
