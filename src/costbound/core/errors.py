"""The exceptions that the library raises."""


class InputError(ValueError):
    """The input is invalid. The message gives the cause and the fix.

    Attributes
    ----------
    parameters : tuple of str
        The Python parameters that the fix refers to. The command line appends their options.
    """

    def __init__(self, message: str, *, parameters: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.parameters = parameters


class ConstraintError(ValueError):
    """No policy was shown to meet the constraints. The message says if more rows would help."""

    def __init__(
        self, message: str, *, fitting_row_count: int | None = None, seed: int | None = None
    ) -> None:
        super().__init__(message)
        self.fitting_row_count = fitting_row_count
        self.seed = seed


def make_missing_label_error(cause: str) -> InputError:
    return InputError(
        f"{cause} Dropping such rows, or guessing their labels, gives an invalid bound, because "
        "the rows that lack a label are not like the others. Pass missing_labels='worst-case'; or, "
        "if labels were collected at random with a known probability, pass that as `propensity`.",
        parameters=("missing_labels", "propensity"),
    )
