"""Plot the cost chart of the bundled example to docs/picture.png, which the README embeds."""

from importlib.resources import files
from pathlib import Path

from matplotlib.figure import Figure

import costbound as cb

OUTPUT_PATH = Path(__file__).parent.parent / "docs" / "picture.png"


def main() -> None:
    example_directory = Path(str(files("costbound")), "example")
    costs = cb.Costs.read(example_directory / "costs.csv")
    data_path = example_directory / "march.csv"
    policy = cb.fit(data_path, "outcome", costs, columns="{member}_{class}")
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    cb.plots.cost(policy, figure.add_subplot())
    figure.savefig(OUTPUT_PATH, dpi=110)


if __name__ == "__main__":
    main()
